package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// The keys that the library keeps for good.
const (
	markerKey  = "__quorlock__:marker"
	counterKey = "__quorlock__:fence"
)

// server is one Redis. The world's mutex guards it.
type server struct {
	world  *world
	name   string
	offset time.Duration // of its clock
	drift  float64

	store
	snapshot  map[string]item
	runs      int
	runID     string
	scripts   map[string]bool
	channels  map[string]*subscription
	down      bool
	forgotten []map[string]item // its data before each loss
	lost      time.Time         // when it last lost data
	marked    time.Time         // when its marker was written; zero if it has had none since then
}

// boot starts a new run of the server, with the given data.
func (s *server) boot(items map[string]item) {
	for _, sub := range s.channels {
		sub.cut()
	}
	s.runs++
	s.runID = fmt.Sprintf("%030x%010d", s.name, s.runs)
	s.scripts, s.channels, s.items = map[string]bool{}, map[string]*subscription{}, map[string]item{}
	maps.Copy(s.items, items)
}

// clock returns what the server's clock shows at the true time t. Its drift changes sign every few seconds, as under
// NTP, which bounds its error.
func (s *server) clock(t time.Time) time.Time {
	const swing = 5 * time.Second
	drifted := (t.Sub(s.world.start)%(2*swing) - swing).Abs()
	return t.Add(s.offset + time.Duration(float64(drifted)*s.drift))
}

// blank is the term of the restart guard's guarantee.
func (s *server) blank() bool {
	period := nodeTimeout + max(10*time.Second, s.world.quarantine)
	return s.marked.IsZero() || s.clock(time.Now()).Sub(s.clock(s.marked)) <= period
}

// execute runs one command of a client.
func (s *server) execute(words []string) reply {
	defer s.blame(words)
	s.now = s.clock(time.Now()).UnixMilli()
	name, hash := strings.ToUpper(words[0]), words[1]
	switch name {
	case "SET":
		return s.do(name, words[1:])
	case "EVAL":
		hash = s.world.lua.load(words[1])
		s.scripts[hash] = true
	case "EVALSHA":
		if !s.scripts[hash] {
			return redisError("NOSCRIPT No matching script")
		}
	default:
		panic("unknown command")
	}
	keys := words[3 : 3+integer(words[2])]
	results := s.world.lua.run(hash, keys, words[3+len(keys):], func(name string, args []string) reply {
		return s.scripted(keys, name, args)
	})
	each, _ := results.([]reply)
	for _, result := range append(each, results) {
		if text, _ := result.(string); strings.HasPrefix(text, "-") {
			panic("an operation failed: " + text)
		}
	}
	return results
}

// blame turns a panic into a failure of the schedule, which the script's pcall cannot swallow.
func (s *server) blame(command []string) {
	if cause := recover(); cause != nil {
		s.world.failf("%s cannot run %.60q: %v", s.name, command, cause)
	}
}

// scripted runs one command of a script that has declared keys.
func (s *server) scripted(keys []string, name string, args []string) reply {
	defer s.blame(args)
	switch {
	case name == "TIME":
		now := s.clock(time.Now())
		return []reply{strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond() / 1000)}
	case name == "INFO":
		return "# Server\r\nrun_id:" + s.runID + "\r\n"
	case name == "PUBSUB" && args[0] == "NUMSUB":
		return []reply{args[1], s.subscribers(args[1])}
	case name == "PUBLISH":
		if sub := s.channels[args[0]]; sub != nil {
			sub.publish(args[1])
		}
		return s.subscribers(args[0])
	case !slices.Contains(keys, args[0]):
		panic(name + " on an undeclared key")
	case name == "SET" && args[0] == markerKey && s.marked.IsZero():
		s.marked = time.Now()
	}
	return s.do(name, args)
}

func (s *server) subscribers(channel string) int64 {
	if s.channels[channel] == nil {
		return 0
	}
	return 1
}

// keeps reports whether items has name for a caller of p, and will until the true time until.
func (s *server) keeps(items map[string]item, name string, p *process, until time.Time) bool {
	it, last := items[name], s.clock(until).UnixMilli()
	if it.expires < last {
		return false
	}
	return s.world.owners[owner(it.text)] == p || slices.ContainsFunc(it.members, func(m member) bool {
		return s.world.owners[m.name] == p && m.score > float64(last)
	})
}

// backs reports whether no rival of p can count this server's vote before until. It does if it had p's key when it lost
// its data, as it is then in quarantine. A key that it got since is no help yet: it may have forgotten a vote for a rival.
func (s *server) backs(name string, p *process, until time.Time) bool {
	recovered := time.Since(s.lost).Seconds() > s.world.quarantine.Seconds()*(1-maxDrift)
	return recovered && s.keeps(s.items, name, p, until) || slices.ContainsFunc(s.forgotten, func(items map[string]item) bool {
		return s.keeps(items, name, p, until)
	})
}

// owner returns the part of a lock's value that all attempts of one caller share, or "" for any other text.
func owner(text string) string {
	if !node.Value(text).Ours() {
		return ""
	}
	return text[:strings.LastIndexByte(text[:node.TokenLen], '.')]
}
