package protocol

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quorlock/quorlock/driver"
)

// KeyspaceProbe returns commands that show whether one server has all keys: one script sets so many, and then each is
// deleted by a command of its own, which a proxy that shards would send elsewhere.
func (s Keyspace) KeyspaceProbe(count int) []driver.Command {
	stem := s.Prefix + reserved + "probe:" + newID() + ":"
	keys, commands := make([]string, count), make([]driver.Command, 1+count)
	for i := range keys {
		keys[i] = stem + strconv.Itoa(i)
		commands[1+i] = driver.Command{"del", keys[i]}
	}
	commands[0] = spreadScript.eval(keys)
	return commands
}

// ProvesOneKeyspace reads the replies to a KeyspaceProbe.
func ProvesOneKeyspace(replies []driver.Reply) bool {
	return !slices.ContainsFunc(replies, func(r driver.Reply) bool { return r.Int != 1 })
}

// ShardProbe returns commands that show how many servers are behind an endpoint, by way of so many keys. It asks
// twice: if the probe's own key is evicted or expires half way, one server looks like several.
func (s Keyspace) ShardProbe(keys int) []driver.Command {
	shared := s.Prefix + reserved + "probe:" + newID()
	var first, second []driver.Command
	for n := range keys {
		first = append(first, probeScript.eval([]string{s.probeKey(n), shared}, strconv.Itoa(n)))
		second = append(second, probeScript.eval([]string{s.probeKey(n), shared}, "lost"))
	}
	return append(append(first, second...), probeScript.eval([]string{s.probeKey(0), shared}))
}

// DecodeShardProbe returns where the marker of each server that the probe found is.
func (s Keyspace) DecodeShardProbe(replies []driver.Reply) ([]MarkerKey, error) {
	var markers []MarkerKey
	keys := len(replies) / 2
	for n, reply := range replies[:keys] {
		if reply.Kind != driver.String {
			return nil, cmp.Or(reply.Err(), ErrReply)
		}
		if reply.Text != replies[keys+n].Text {
			return nil, ErrProbeLost
		}
		if reply.Text == strconv.Itoa(n) {
			markers = append(markers, MarkerKey{Key: s.Marker(), Via: s.probeKey(n)})
		}
	}
	if len(markers) == 1 {
		markers[0].Via = ""
	}
	return markers, nil
}
