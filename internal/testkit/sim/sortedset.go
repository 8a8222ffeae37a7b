package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type member struct {
	name  string
	score float64
}

// changeSortedSet is ZADD or ZREM.
func (s *store) changeSortedSet(key string, it item, add bool, args []string) reply {
	before := it.members
	it.kind, it.members = "zset", slices.Clone(before)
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
	if !slices.Equal(it.members, before) {
		s.put(key, it)
	}
	return count(max(len(it.members)-len(before), len(before)-len(it.members)))
}

func readSortedSet(name string, members []member, args []string) reply {
	var found []member
	switch name {
	case "zscore":
		if i := slices.IndexFunc(members, func(m member) bool { return m.name == args[0] }); i >= 0 {
			return text(decimal(members[i].score))
		}
		return reply{}
	case "zcount":
		return count(len(byScore(members, args[0], args[1])))
	case "zrange":
		found = byRank(members, int(integer(args[0])), int(integer(args[1])))
	case "zrangebyscore":
		found = byScore(members, args[0], args[1])
	default:
		panic(fmt.Sprint("unknown command: ", name, args))
	}

	scores := false
	for options := args[2:]; len(options) > 0; {
		switch {
		case strings.EqualFold(options[0], "withscores"):
			scores, options = true, options[1:]
		case strings.EqualFold(options[0], "limit") && options[1] == "0":
			found, options = found[:min(len(found), int(integer(options[2])))], options[3:]
		default:
			panic(fmt.Sprint("unknown options: ", name, args))
		}
	}
	all := array()
	for _, m := range found {
		all.Items = append(all.Items, text(m.name))
		if scores {
			all.Items = append(all.Items, text(decimal(m.score)))
		}
	}
	return all
}

func byRank(members []member, first, last int) []member {
	if first < 0 {
		first = max(first+len(members), 0)
	}
	if last < 0 {
		last += len(members)
	}
	end := min(last+1, len(members))
	if first >= end {
		return nil
	}
	return members[first:end]
}

func byScore(members []member, from, to string) (found []member) {
	low, high := number(from), number(to)
	for _, m := range members {
		if low <= m.score && m.score <= high {
			found = append(found, m)
		}
	}
	return found
}
