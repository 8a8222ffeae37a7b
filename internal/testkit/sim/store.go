package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quorlock/quorlock/driver"
)

type reply = driver.Reply

var (
	okReply      = text("OK")
	errWrongType = failure("WRONGTYPE Operation against a key holding the wrong kind of value")
)

func text(s string) reply            { return reply{Kind: driver.String, Text: s} }
func failure(s string) reply         { return reply{Kind: driver.Failure, Text: s} }
func array(of ...reply) reply        { return reply{Kind: driver.Array, Items: of} }
func count[N int | int64](n N) reply { return reply{Kind: driver.Integer, Int: int64(n)} }

// item is the value of a key. It is never changed in place, so a snapshot can share it.
type item struct {
	kind    string // as TYPE reports it
	text    string
	members []member
	fields  map[string]string
	expires int64 // its last millisecond, or 0 for never
}

// store is a server's data, with just the commands that the library uses. It panics on anything else.
type store struct {
	items  map[string]item
	now    int64 // in milliseconds
	writes int   // so far
}

func (s *store) get(key string) (item, bool) {
	it, ok := s.items[key]
	if it.expires != 0 && it.expires < s.now {
		return item{}, false
	}
	return it, ok
}

// put stores it, or deletes the key if it is an empty collection.
func (s *store) put(key string, it item) {
	s.writes++
	if it.kind != "string" && len(it.members)+len(it.fields) == 0 {
		delete(s.items, key)
		return
	}
	s.items[key] = it
}

func (s *store) remove(key string) { s.put(key, item{}) }

// keysOf returns the keys that a command of the store touches.
func keysOf(name string, args []string) []string {
	if name == "mget" || name == "exists" || name == "del" {
		return args
	}
	return args[:1]
}

func (s *store) do(name string, args []string) reply {
	key := args[0]
	it, exists := s.get(key)
	switch {
	case name[0] == 'z' && exists && it.kind != "zset", name[0] == 'h' && exists && it.kind != "hash",
		name == "get" && exists && it.kind != "string":
		return errWrongType
	case name == "zadd", name == "zrem":
		return s.changeSortedSet(key, it, name == "zadd", args[1:])
	case name[0] == 'z':
		return readSortedSet(name, it.members, args[1:])
	case name == "hset", name == "hdel":
		return s.changeHash(key, it, name != "hdel", args[1:])
	case name[0] == 'h':
		return s.readHash(name, it.fields, args[1:])
	case name == "set":
		return s.set(key, args[1], args[2:])
	case name == "get":
		return s.text(key)
	case name == "mget":
		values := array()
		for _, key := range args {
			values.Items = append(values.Items, s.text(key))
		}
		return values
	case name == "exists", name == "del":
		found := 0
		for _, key := range args {
			if _, ok := s.get(key); !ok {
				continue
			}
			found++
			if name == "del" {
				s.remove(key)
			}
		}
		return count(found)
	case name == "type" && !exists:
		return text("none")
	case name == "type":
		return text(it.kind)
	case name == "pttl" && !exists:
		return count(-2)
	case name == "pttl" && it.expires == 0:
		return count(-1)
	case name == "pttl":
		return count(it.expires - s.now)
	case name == "pexpire" && !exists:
		return count(0)
	case name == "pexpire" && integer(args[1]) <= 0:
		s.remove(key)
		return count(1)
	case name == "pexpire":
		it.expires = s.now + integer(args[1])
		s.put(key, it)
		return count(1)
	}
	panic(fmt.Sprint("unknown command: ", name, args))
}

func (s *store) text(key string) reply {
	if it, _ := s.get(key); it.kind == "string" {
		return text(it.text)
	}
	return reply{}
}

func (s *store) set(key, value string, options []string) reply {
	if len(options) > 0 && strings.EqualFold(options[0], "nx") {
		if _, exists := s.get(key); exists {
			return reply{}
		}
		options = options[1:]
	}
	it := item{kind: "string", text: value}
	if len(options) > 0 {
		if len(options) != 2 || !strings.EqualFold(options[0], "px") || integer(options[1]) <= 0 {
			panic(fmt.Sprint("bad options for SET: ", options))
		}
		it.expires = s.now + integer(options[1])
	}
	s.put(key, it)
	return okReply
}

// changeHash is HSET or HDEL.
func (s *store) changeHash(key string, it item, set bool, args []string) reply {
	before := it.fields
	it.kind, it.fields = "hash", map[string]string{}
	maps.Copy(it.fields, before)
	if set {
		for pair := range slices.Chunk(args, 2) {
			it.fields[pair[0]] = pair[1]
		}
		s.put(key, it)
		return count(len(it.fields) - len(before))
	}
	for _, field := range args {
		delete(it.fields, field)
	}
	if len(it.fields) < len(before) {
		s.put(key, it)
	}
	return count(len(before) - len(it.fields))
}

func (s *store) readHash(name string, fields map[string]string, args []string) reply {
	pairs := func(limit int) reply {
		all := array()
		for _, field := range slices.Sorted(maps.Keys(fields))[:min(limit, len(fields))] {
			all.Items = append(all.Items, text(field), text(fields[field]))
		}
		return all
	}
	switch {
	case name == "hget":
		if value, ok := fields[args[0]]; ok {
			return text(value)
		}
		return reply{}
	case name == "hmget":
		values := array()
		for _, field := range args {
			values.Items = append(values.Items, s.readHash("hget", fields, []string{field}))
		}
		return values
	case name == "hrandfield" && len(args) == 2 && strings.EqualFold(args[1], "withvalues"):
		return pairs(int(integer(args[0])))
	case name == "hscan" && args[0] == "0":
		return array(text("0"), pairs(len(fields)))
	}
	panic(fmt.Sprint("unknown command: ", name, args))
}

func integer(arg string) int64 { return must(strconv.ParseInt(arg, 10, 64)) }

func number(arg string) float64 { return must(strconv.ParseFloat(arg, 64)) }

// decimal writes a number as Redis does, for scores and for the arguments of a script's commands.
func decimal(f float64) string { return strconv.FormatFloat(f, 'g', 17, 64) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
