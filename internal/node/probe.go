package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Need is what a command is used for.
type Need uint8

// The needs.
const (
	NeedLock   Need = iota // taking, queueing, fencing or inspecting
	NeedAcks               // waiting for replicas
	NeedWakeUp             // grant messages; without them waiters poll
)

// Refusal is a command that a server did not run.
type Refusal struct {
	Command string
	Need    Need
	Err     error
}

// ProbeKey returns a key that does not exist, among those that a Locker uses. On a cluster it is in the given slot.
func (s Keyspace) ProbeKey(slot int) string {
	kind := string(appendID([]byte("probe:")))
	if s.Cluster {
		return s.beside("{"+slotTags()[slot]+"}", kind, "")
	}
	return s.beside("", kind, "")
}

// Probe tries every command that a Node and its script use, apart from INFO, and returns those that fail. key is a
// ProbeKey. Each write is one that does nothing to a missing key.
func (s Keyspace) Probe(ctx context.Context, client *redis.Client, key string) []Refusal {
	const script = "return 1"
	channel := s.newChannel()
	commands := [...][][]any{
		NeedLock: {
			{"TIME"}, {"EVAL", script, 1, key}, {"EVALSHA", redis.NewScript(script).Hash(), 1, key},
			{"GET", key}, {"MGET", key}, {"EXISTS", key}, {"TYPE", key}, {"PTTL", key},
			{"ZRANGE", key, 0, 0}, {"ZRANGEBYSCORE", key, 0, 0}, {"ZSCORE", key, ""}, {"ZCOUNT", key, 0, 0},
			{"SET", key, "", "XX"}, {"DEL", key}, {"PEXPIRE", key, 1}, {"ZADD", key, "XX", 0, ""}, {"ZREM", key, ""},
		},
		NeedAcks:   {{"WAIT", 0, 1}},
		NeedWakeUp: {{"PUBLISH", channel, ""}, {"PUBSUB", "NUMSUB", channel}},
	}
	var refusals []Refusal
	note := func(command string, need Need, err error) {
		// NOSCRIPT only follows from a refused EVAL.
		if err != nil && !errors.Is(err, redis.Nil) && !redis.HasErrorPrefix(err, "NOSCRIPT") {
			refusals = append(refusals, Refusal{command, need, Presentable(err)})
		}
	}
	for need, group := range commands {
		pipe := client.Pipeline()
		var sent []*redis.Cmd
		for _, args := range group {
			sent = append(sent, pipe.Do(ctx, args...))
		}
		_, _ = pipe.Exec(ctx) // each command has its own error
		for _, cmd := range sent {
			note(strings.ToUpper(cmd.Name()), Need(need), cmd.Err())
		}
	}
	sub := client.Subscribe(ctx, channel)
	defer sub.Close()
	_, err := sub.Receive(ctx)
	note("SUBSCRIBE", NeedWakeUp, err)
	return refusals
}

// PeekMarker reads a server's marker without writing one. now is the server's time, and run its run_id or "". It returns
// nil if the next vote will start a new marker: there is none, or it is from another run.
func (s Keyspace) PeekMarker(ctx context.Context, client *redis.Client, now time.Time, run string) (*Marker, error) {
	stored, err := client.Get(ctx, s.marker()).Result()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read the restart marker %s: %w", s.marker(), Presentable(err))
	case !strings.HasSuffix(stored, run):
		return nil, nil
	}
	return parseMarker(fmt.Sprint(now.UnixMilli(), " ", stored))
}
