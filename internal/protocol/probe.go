package protocol

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quorlock/quorlock/driver"
)

// keysPerScript keeps a probe's commands within 10 words. Redis hangs up on a longer one from a client that has not
// given its password, and the refusal that names the cause may then be lost.
const keysPerScript = 7

// KeyspaceProbe returns commands that show whether one server has all keys: each of so many scripts sets several, and
// each key is then deleted by a command of its own, which a proxy that shards would send elsewhere.
func (s Keyspace) KeyspaceProbe(scripts int) []driver.Command {
	stem := s.Prefix + reserved + "probe:" + newID() + ":"
	keys := make([]string, scripts*keysPerScript)
	for i := range keys {
		keys[i] = stem + strconv.Itoa(i)
	}
	var commands []driver.Command
	for group := range slices.Chunk(keys, keysPerScript) {
		commands = append(commands, spreadScript.eval(group))
		for _, key := range group {
			commands = append(commands, driver.Command{"del", key})
		}
	}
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
