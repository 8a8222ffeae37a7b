package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const readOnly = "READONLY"

var writeCommands = []string{"set", "del", "pexpire", "zadd", "zrem", "hset", "hdel"}

// server is one Redis process. The world's mutex guards it.
type server struct {
	world *world
	node  *node
	name  string

	store
	replication
	snapshot      map[string]item
	runs          int
	runID         string
	started       time.Time // by its own clock
	scripts       map[string]bool
	subscriptions []*subscription
	down          bool
	hangUps       int // how often it has closed all connections
	lastClientID  int
}

// session is a connection as a server sees it.
type session struct {
	server    *server
	id        int
	hangUps   int  // the server's, when it began
	wrote     int  // the replication offset after its last write
	readClock bool // a check has read the time
}

func (s *server) accept() *session {
	s.lastClientID++
	return &session{server: s, id: s.lastClientID, hangUps: s.hangUps}
}

func (c *session) open() bool { return !c.server.down && c.hangUps == c.server.hangUps }

// hangUp closes all connections.
func (s *server) hangUp() {
	s.hangUps++
	for _, sub := range s.subscriptions {
		sub.cut()
	}
	s.subscriptions = nil
	s.wakeWaiters()
}

// boot starts a new run of the server, with the given data.
func (s *server) boot(items map[string]item) {
	s.hangUp()
	s.runs++
	s.runID, s.started, s.previousID = s.newID(), s.node.clock(time.Now()), ""
	s.followed, s.syncs = false, 0
	s.scripts, s.items = map[string]bool{}, map[string]item{}
	maps.Copy(s.items, items)
}

func (s *server) newID() string { return sha1Hex(fmt.Sprint(s.name, s.runs, s.promotions)) }

// execute runs one command of a client, other than WAIT.
func (s *server) execute(c *session, words []string) reply {
	defer s.blame(words)
	s.now = s.node.clock(time.Now()).UnixMilli()
	before := s.writes
	result := s.dispatch(c, words[0], words[1:])
	if s.writes != before {
		c.wrote = s.offset()
		s.replicate()
		s.node.watchMarker()
		s.world.audit()
	}
	return result
}

func (s *server) dispatch(c *session, name string, args []string) reply {
	switch name {
	case "time":
		c.readClock = true
	case "eval":
		hash := s.world.lua.load(args[0])
		s.scripts[hash] = true
		return s.runScript(c, hash, args[1:])
	case "evalsha":
		if !s.scripts[args[0]] {
			return failure("NOSCRIPT No matching script")
		}
		return s.runScript(c, args[0], args[1:])
	}
	return s.command(name, args)
}

func (s *server) runScript(c *session, hash string, args []string) reply {
	keys := args[1 : 1+integer(args[0])]
	var readTime, readMarker bool
	results := s.world.lua.run(hash, keys, args[1+len(keys):], func(name string, args []string) reply {
		defer s.blame(args)
		switch name {
		case "info":
			if s.world.info == infoNotInScripts {
				return failure("ERR This Redis command is not allowed from script")
			}
		case "time":
			readTime = true
		case "pubsub", "publish":
		default:
			for _, key := range keysOf(name, args) {
				readMarker = readMarker || key == markerKey
				if !slices.Contains(keys, key) {
					panic(name + " on an undeclared key")
				}
			}
		}
		return s.command(name, args)
	})
	c.readClock = c.readClock || readTime && readMarker
	return results
}

// blame turns a panic into a failure of the schedule, which the script's pcall cannot swallow.
func (s *server) blame(command []string) {
	if cause := recover(); cause != nil {
		s.world.failf("%s cannot run %.60q: %v", s.name, command, cause)
	}
}

// command runs what both clients and scripts may send.
func (s *server) command(name string, args []string) reply {
	switch {
	case name == "time":
		now := s.node.clock(time.Now())
		return array(text(strconv.FormatInt(now.Unix(), 10)), text(strconv.Itoa(now.Nanosecond()/1000)))
	case name == "info":
		return s.info(args[0])
	case name == "pubsub" && strings.EqualFold(args[0], "numsub"):
		return array(text(args[1]), count(len(s.subscribers(args[1]))))
	case name == "publish":
		return count(s.publish(args[0], args[1]))
	case s.master != nil && slices.Contains(writeCommands, name):
		return failure(readOnly + " You can't write against a read only replica.")
	}
	return s.do(name, args)
}

func (s *server) info(section string) reply {
	if s.world.info == infoForbidden {
		return failure("NOPERM this user has no permissions to run the 'info' command")
	}
	switch section {
	case "server":
		uptime := s.node.clock(time.Now()).Unix() - s.started.Unix()
		return text(fmt.Sprintf("# Server\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n", s.runID, uptime))
	case "replication":
		return text(s.replicationInfo())
	case "stats":
		return text(fmt.Sprintf("# Stats\r\nsync_full:%d\r\nsync_partial_ok:0\r\n", s.syncs))
	case "memory":
		if s.world.evicts {
			return text("# Memory\r\nmaxmemory:8388608\r\nmaxmemory_policy:volatile-lru\r\n")
		}
		return text("# Memory\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n")
	}
	panic("unknown section of INFO")
}
