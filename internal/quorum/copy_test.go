package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

func TestACopyIsCompleteOnlyFromEnoughSources(t *testing.T) {
	founded := &NodeState{Marker: protocol.Marker{Founded: true}}
	copied := &NodeState{Marker: protocol.Marker{Loss: protocol.Restart, Copy: protocol.Copied}}
	partial := &NodeState{Marker: protocol.Marker{Loss: protocol.Restart, Copy: protocol.PartlyCopied}}

	assert.True(t, EnoughSources([]*NodeState{founded, copied, founded}, 5), "a complete majority")
	assert.True(t, EnoughSources([]*NodeState{founded, partial}, 3), "all the others")
	assert.False(t, EnoughSources([]*NodeState{founded, copied, partial}, 5), "one of the majority may lack the key")
	assert.False(t, EnoughSources([]*NodeState{founded}, 3), "the key may be on the target and the unreachable node")
	assert.False(t, EnoughSources(nil, 1))
}

func TestSourcesThatDisagreeAreCopiedAsRevoked(t *testing.T) {
	a, b, revoked := protocol.NewValue(time.Now(), 1, "a"), protocol.NewValue(time.Now(), 1, "b"), protocol.NewRevoked()

	assert.Equal(t, Key{a, time.Hour}, Merge(Key{}, Key{a, time.Hour}, revoked))
	assert.Equal(t, Key{a, time.Hour}, Merge(Key{a, time.Minute}, Key{a, time.Hour}, revoked))
	assert.Equal(t, Key{revoked, time.Hour}, Merge(Key{a, time.Hour}, Key{b, time.Minute}, revoked))
}

func TestACopyWaitsForTheQuarantine(t *testing.T) {
	g := Guard{Quarantine: DefaultQuarantine}
	assert.False(t, g.CopyDue(&NodeState{Age: DefaultQuarantine - 1}))
	assert.True(t, g.CopyDue(&NodeState{Age: DefaultQuarantine}))
}

func TestOnlyAQuorumsNodeThatMayLackLongKeysIsCopiedTo(t *testing.T) {
	due := func(g Guard, m protocol.Marker) bool { return g.CopyDue(&NodeState{Marker: m, Age: time.Hour}) }
	assert.True(t, due(ofQuorum, protocol.Marker{Copy: protocol.PartlyCopied}))
	assert.False(t, due(ofQuorum, protocol.Marker{Copy: protocol.Copied}))
	assert.False(t, due(ofQuorum, protocol.Marker{Founded: true}))
	assert.False(t, due(oneServer, protocol.Marker{}))
	assert.False(t, due(Guard{}, protocol.Marker{}))
}

func TestAVoteForALongKeyMustWinWithinTheQuarantine(t *testing.T) {
	decide := func(nodes string, keyLife, took time.Duration) Result {
		b := ballotOf(Term{KeyLife: keyLife}, nodes)
		b.Took = took
		return DecideSupport(b.Count())
	}
	assert.Equal(t, Granted, decide("TT?", time.Hour, DefaultQuarantine/2))
	assert.Equal(t, Unavailable, decide("TT?", time.Hour, DefaultQuarantine))
	assert.Equal(t, Granted, decide("TT?", DefaultQuarantine, DefaultQuarantine), "a short key is not copied")
	assert.Equal(t, Granted, decide("T", time.Hour, DefaultQuarantine), "nor is any on a single server")
}

func TestAGrantMayBeCountedOnATrustedNodeAndInAFirstUse(t *testing.T) {
	young, founded := &NodeState{}, &NodeState{Marker: protocol.Marker{Founded: true}}
	for name, c := range map[string]struct {
		target  protocol.Marker
		sources []*NodeState
		counted bool
	}{
		"all nodes are new":           {protocol.Marker{}, []*NodeState{young, young}, true},
		"the others are not all read": {protocol.Marker{}, []*NodeState{founded}, true},
		"a majority is founded":       {protocol.Marker{}, []*NodeState{founded, founded}, false},
		"its loss is known":           {protocol.Marker{Loss: protocol.Restart}, []*NodeState{young}, false},
		"it has been trusted":         {protocol.Marker{Copy: protocol.PartlyCopied}, []*NodeState{founded, founded}, true},
	} {
		assert.Equal(t, c.counted, MayBeCounted(&c.target, c.sources, 3), name)
	}
}
