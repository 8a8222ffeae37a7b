package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// reply is a value of the Redis protocol: nil, int64, string, status, redisError or []reply.
type reply = any

type status string

type redisError string

func (e redisError) Error() string { return string(e) }
func (redisError) RedisError()     {}

const errWrongType = redisError("WRONGTYPE Operation against a key holding the wrong kind of value")

// item is a string, or a sorted set if it has members. It is never changed in place, so a snapshot can share it.
type item struct {
	text    string
	members []member
	expires int64 // its last millisecond, or 0 for never
}

type member struct {
	name  string
	score float64
}

// store is a server's data, with just the commands that the library uses. It panics on anything else.
type store struct {
	items map[string]item
	now   int64 // in milliseconds
}

func (s *store) get(key string) (item, bool) {
	it, ok := s.items[key]
	if it.expires != 0 && it.expires < s.now {
		return item{}, false
	}
	return it, ok
}

func (s *store) do(name string, args []string) reply {
	key := args[0]
	it, exists := s.get(key)
	switch {
	case name == "SET":
		return s.set(key, args[1], args[2:])
	case name == "GET" && it.members != nil, name[0] == 'Z' && exists && it.members == nil:
		return errWrongType
	case name == "GET":
		return s.text(key)
	case name == "MGET":
		var values []reply
		for _, key := range args {
			values = append(values, s.text(key))
		}
		return values
	case name == "EXISTS", name == "DEL":
		var n int64
		for _, key := range args {
			if _, ok := s.get(key); ok {
				n++
			}
			if name == "DEL" {
				delete(s.items, key)
			}
		}
		return n
	case name == "TYPE" && it.members != nil:
		return status("zset")
	case name == "PTTL" && !exists:
		return int64(-2)
	case name == "PTTL" && it.expires == 0:
		return int64(-1)
	case name == "PTTL":
		return it.expires - s.now
	case name == "PEXPIRE" && !exists:
		return int64(0)
	case name == "PEXPIRE":
		it.expires = s.now + integer(args[1])
		if s.items[key] = it; it.expires <= s.now {
			delete(s.items, key)
		}
		return int64(1)
	case name == "ZADD", name == "ZREM":
		return s.change(key, it, name == "ZADD", args[1:])
	}
	return query(name, it.members, args[1:])
}

func (s *store) text(key string) reply {
	if it, ok := s.get(key); ok && it.members == nil {
		return it.text
	}
	return nil
}

func (s *store) set(key, value string, options []string) reply {
	if len(options) > 0 && strings.EqualFold(options[0], "NX") {
		if _, exists := s.get(key); exists {
			return nil
		}
		options = options[1:]
	}
	it := item{text: value}
	if len(options) > 0 {
		if len(options) != 2 || !strings.EqualFold(options[0], "PX") || integer(options[1]) <= 0 {
			panic(fmt.Sprint("bad options for SET: ", options))
		}
		it.expires = s.now + integer(options[1])
	}
	s.items[key] = it
	return status("OK")
}

// change is ZADD or ZREM.
func (s *store) change(key string, it item, add bool, args []string) reply {
	before := len(it.members)
	it.members = slices.Clone(it.members)
	for ; len(args) > 0; args = args[1:] {
		var score float64
		if add {
			score, args = number(args[0]), args[1:]
		}
		it.members = slices.DeleteFunc(it.members, func(m member) bool { return m.name == args[0] })
		if add {
			it.members = append(it.members, member{args[0], score})
		}
	}
	slices.SortFunc(it.members, func(a, b member) int { return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.name, b.name)) })
	if s.items[key] = it; len(it.members) == 0 {
		delete(s.items, key)
	}
	return int64(max(len(it.members)-before, before-len(it.members)))
}

// query runs the commands that read a sorted set.
func query(name string, members []member, args []string) reply {
	found := []reply{}
	switch {
	case name == "ZSCORE":
		for _, m := range members {
			if m.name == args[0] {
				return decimal(m.score)
			}
		}
		return nil
	case name == "ZRANGE" && (len(args) == 2 || len(args) == 3 && args[2] == "WITHSCORES"):
		rank := func(arg string) int {
			if arg[0] == '-' {
				return len(members) + int(integer(arg))
			}
			return int(integer(arg))
		}
		for i := max(rank(args[0]), 0); i <= min(rank(args[1]), len(members)-1); i++ {
			if found = append(found, members[i].name); len(args) == 3 {
				found = append(found, decimal(members[i].score))
			}
		}
	case name == "ZRANGEBYSCORE" && (len(args) == 2 || len(args) == 5 && args[2] == "LIMIT" && args[3] == "0"):
		low, high := number(args[0]), number(args[1])
		for _, m := range members {
			if low <= m.score && m.score <= high && (len(args) == 2 || int64(len(found)) < integer(args[4])) {
				found = append(found, m.name)
			}
		}
	default:
		panic(fmt.Sprint("unknown command: ", name, args))
	}
	return found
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
