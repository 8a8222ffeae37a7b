package protocol

import (
	"cmp"
	"strconv"

	"github.com/quorlock/quorlock/driver"
)

// AppendFirsts appends the words of a command that does SET NX PX for each step, and keeps a record of it in records. The
// steps need only Key, Value and TTL.
func AppendFirsts(words []string, steps []Step, records string, withSource bool) []string {
	words = append(firstScript.appendName(words, withSource), strconv.Itoa(len(steps)+1))
	for i := range steps {
		words = append(words, steps[i].Key)
	}
	words = append(words, records)
	for i := range steps {
		words = append(words, string(steps[i].Value), FormatMillis(steps[i].TTL))
	}
	return words
}

// FirstResult returns what came of step i of such a command.
func FirstResult(reply driver.Reply, i int) Result {
	item := reply.Item(i)
	if item.Kind != driver.Integer {
		return Result{Err: cmp.Or(reply.Err(), ErrReply)}
	}
	return Result{Yes: item.Int == 1, Again: item.Int == 0}
}
