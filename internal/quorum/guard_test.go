package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

func TestAKeyIsReclaimedOnlyInTheQuarantineOfALossThatCameAfterItsLastConfirmation(t *testing.T) {
	lost := protocol.Marker{ID: "new", Born: 1000, Loss: protocol.Restart}
	for _, g := range []Guard{oneServer, ofQuorum} {
		assert.Equal(t, protocol.Millis(11000), g.ReclaimUntil(&NodeState{Marker: lost}, "old"))
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: lost, Age: g.Quarantine}, "old"), "others may have had it")
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: lost}, "new"), "somebody removed it")
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: protocol.Marker{ID: "new"}}, "old"), "nothing was lost")
	}
}

func TestAfterARestartLongAgoNoKeyIsReclaimedOnASingleServer(t *testing.T) {
	restarted := &NodeState{Marker: protocol.Marker{ID: "new", Born: 60_000, Started: 1000, Loss: protocol.Restart}}
	assert.Zero(t, oneServer.ReclaimUntil(restarted, "old"), "new locks are granted already")
	assert.Equal(t, protocol.Millis(70_000), ofQuorum.ReclaimUntil(restarted, "old"))

	restarted.Marker.Loss |= protocol.Promotion
	assert.Equal(t, protocol.Millis(70_000), oneServer.ReclaimUntil(restarted, "old"), "the promotion has its own quarantine")
}

func TestHowLongANodeIsNotTrusted(t *testing.T) {
	const second = time.Second
	short, long := Term{Acquire: true, TTL: second}, Term{Acquire: true, TTL: time.Minute, KeyLife: time.Hour}
	aged := func(age time.Duration, m protocol.Marker) NodeState { return NodeState{Marker: m, Age: age} }
	jumped := func(ago time.Duration, m protocol.Marker) NodeState {
		return NodeState{Marker: m, Jumped: true, SinceJump: ago}
	}
	restart := protocol.Marker{Loss: protocol.Restart}
	both := protocol.Marker{Loss: protocol.Restart | protocol.Promotion}
	for name, c := range map[string]struct {
		guard Guard
		state NodeState
		term  Term
		wait  time.Duration
	}{
		"the guard is off": {Guard{}, aged(0, restart), short, 0},

		"a new server":               {oneServer, NodeState{}, long, 0},
		"a restart":                  {oneServer, aged(second, restart), short, 9 * second},
		"a restart, for a long TTL":  {oneServer, aged(second, restart), long, 59 * second},
		"a promotion":                {oneServer, aged(second, protocol.Marker{Loss: protocol.Promotion}), long, 14 * second},
		"a restart and a promotion":  {oneServer, aged(second, both), long, 64 * second},
		"a jump":                     {oneServer, jumped(second, protocol.Marker{}), short, 9 * second},
		"a jump, for a resume":       {oneServer, jumped(second, protocol.Marker{}), Term{Resume: true}, 9 * second},
		"a jump, for a holder":       {oneServer, jumped(second, protocol.Marker{}), Term{TTL: second}, 0},
		"a jump and a later restart": {oneServer, jumped(time.Hour, restart), short, 10 * second},

		"a founded node":           {ofQuorum, aged(0, protocol.Marker{Founded: true}), long, 0},
		"founded after a loss":     {ofQuorum, aged(0, protocol.Marker{Founded: true, Loss: protocol.Restart}), short, 10 * second},
		"a node in its quarantine": {ofQuorum, aged(second, restart), short, 9 * second},
		"not copied to":            {ofQuorum, aged(time.Hour, restart), short, UntilCopied},
		"partly copied to":         {ofQuorum, aged(time.Minute, protocol.Marker{Copy: protocol.PartlyCopied}), long, 59 * time.Minute},
		"copied to":                {ofQuorum, aged(0, protocol.Marker{Copy: protocol.Copied}), long, 0},
	} {
		assert.Equal(t, c.wait, c.guard.Wait(&c.state, c.term), name)
	}
}

func TestOnlyASingleServerIsSentNoAcquireInItsQuarantine(t *testing.T) {
	lost, acquire := &NodeState{Marker: protocol.Marker{Loss: protocol.Restart}}, Term{Acquire: true}
	assert.False(t, oneServer.Admits(lost, acquire))
	assert.True(t, oneServer.Admits(&NodeState{}, acquire))
	assert.True(t, ofQuorum.Admits(lost, acquire))
}

func TestTheLeastTrustedShardSpeaksForAll(t *testing.T) {
	lost := func(loss protocol.Loss, age time.Duration) *NodeState {
		return &NodeState{Marker: protocol.Marker{ID: "id", Loss: loss}, Age: age}
	}
	// A shard that takes reclaims comes last, although others keep a long TTL waiting for longer.
	fromMostTrusted := []*NodeState{
		{},
		lost(protocol.Restart, time.Hour),
		lost(protocol.Restart, time.Minute),
		lost(protocol.Promotion, time.Second),
		lost(protocol.Restart, time.Second),
	}
	for i, better := range fromMostTrusted {
		for _, worse := range fromMostTrusted[i+1:] {
			assert.Same(t, worse, oneServer.LeastTrusted(better, worse))
			assert.Same(t, worse, oneServer.LeastTrusted(worse, better))
		}
	}
}

func TestAMarkersAgeIsNeverOverstated(t *testing.T) {
	assert.Equal(t, 9*time.Millisecond, MarkerAge(protocol.Marker{Born: 10}, 20))
	assert.Zero(t, MarkerAge(protocol.Marker{Born: 30}, 20))
}
