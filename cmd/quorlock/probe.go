package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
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
func probeKey(s protocol.Keyspace, slot int) string {
	if s.Slotted {
		return s.MarkerIn(slot) + ":probe"
	}
	return s.Marker() + ":probe"
}

// Probe tries every command that a Node and its script use, apart from INFO, and returns those that fail. key is a
// ProbeKey. Each write is one that does nothing to a missing key.
func probe(s protocol.Keyspace, ctx context.Context, client *redis.Client, key string) []Refusal {
	const script = "return 1"
	channel := s.NewChannel()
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
			refusals = append(refusals, Refusal{command, need, node.Presentable(err)})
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
func peekMarker(s protocol.Keyspace, ctx context.Context, client *redis.Client, now time.Time, run string) (*quorum.NodeState, error) {
	stored, err := client.Get(ctx, s.Marker()).Result()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read the restart marker %s: %w", s.Marker(), node.Presentable(err))
	case !strings.HasSuffix(stored, run):
		return nil, nil
	}
	m, err := protocol.ParseMarker(stored)
	return &quorum.NodeState{Marker: m, Age: quorum.MarkerAge(m, protocol.Millis(now.UnixMilli()))}, err
}
