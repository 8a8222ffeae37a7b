//go:build unix

package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// ask runs a request on the key "job" that belongs to no owner.
func (b *bench) ask(kind node.Kind, value protocol.Value, arg string) quorum.Verdict {
	o := b.writer(0)
	op := o.op(kind, 1, "job")
	op.Trace, op.Waiter = nil, nil
	op.Value, op.Arg = value, arg
	return o.run(op)
}

func (b *bench) stored() protocol.Value { return protocol.Value(b.server.Do("get", "job")) }

func (b *bench) marker() protocol.Marker {
	marker, err := protocol.ParseMarker(b.server.Do("get", "__quorlock__:marker"))
	require.NoError(b, err)
	return marker
}

func TestALateForcedUnlockSparesLaterReaders(t *testing.T) {
	b := newBench(t)
	b.shared = true
	first, later := b.owner(1), b.owner(2)
	first.do(node.Acquire, 1, quorum.Yes)
	inspected := b.server.Admin().ZRange(t.Context(), "job", 0, 0).Val()[0]
	first.do(node.Release, 1, quorum.Yes)
	later.do(node.Acquire, 1, quorum.Yes)

	assert.Equal(t, quorum.No, b.ask(node.Force, protocol.NewRevoked(), inspected))
	later.holds(1)
}

func TestOnlyItsWritersReleaseRemovesARevokedValue(t *testing.T) {
	b := newBench(t)
	holder, other := b.writer(1), b.writer(2)
	holder.do(node.Acquire, 1, quorum.Yes)
	require.Equal(t, quorum.Yes, b.ask(node.Force, protocol.NewRevoked(), string(b.stored())))

	other.do(node.Acquire, 1, quorum.No)
	other.do(node.Release, 1, quorum.No)
	holder.do(node.Renew, 1, quorum.No)
	require.True(t, b.stored().IsRevoked())
	holder.do(node.Release, 1, quorum.No)
	assert.Equal(t, "0", b.server.Do("exists", "job"))
}

func TestACopyIsWrittenOnlyUnderTheMarkerThatItWasReadFor(t *testing.T) {
	b := newBench(t)
	b.writer(1).run(b.writer(1).op(node.Acquire, 1, "other"))
	stale := b.marker()
	stale.ID = "earlier"
	assert.Equal(t, quorum.No, b.ask(node.Copy, b.writer(2).value, protocol.CopyArg(stale, false, protocol.NewRevoked())))
	assert.Equal(t, "0", b.server.Do("exists", "job"))
}

func TestACopyOverwritesAGrantOnlyWhereNobodyCanHaveCountedIt(t *testing.T) {
	t.Parallel()
	for name, stage := range map[string]protocol.Copy{"never trusted": protocol.NotCopied, "trusted": protocol.PartlyCopied} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			grant := b.writer(1).op(node.Acquire, 1, "job")
			grant.TTL = time.Hour
			require.Equal(t, quorum.Yes, b.writer(1).run(grant))
			marker := b.marker()
			marker.Copy = stage
			b.server.Do("set", "__quorlock__:marker", marker.String())

			copied := b.writer(2).value
			require.Equal(t, quorum.Yes, b.ask(node.Copy, copied, protocol.CopyArg(marker, stage != protocol.NotCopied, protocol.NewRevoked())))
			if stage == protocol.NotCopied {
				assert.Equal(t, copied, b.stored())
				return
			}
			assert.True(t, b.stored().IsRevoked())
			assert.Greater(t, b.server.Admin().PTTL(t.Context(), "job").Val(), 50*time.Minute, "until the later end")
		})
	}
}

func TestTakingBackACopyOfAResumeLeavesTheTokenSpent(t *testing.T) {
	b := newBench(t)
	detached, winner, loser := b.writer(1), b.writer(2), b.writer(3)
	ask := func(o *owner, kind node.Kind) quorum.Verdict {
		op := o.op(kind, 1, "job")
		op.Arg = string(detached.value.Token())
		return o.run(op)
	}
	detached.do(node.Acquire, 1, quorum.Yes)
	require.Equal(t, quorum.Yes, ask(winner, node.Resume))
	b.server.Do("set", "job", string(loser.value)) // as a copy from a node that the loser won

	ask(loser, node.Unresume)
	assert.Equal(t, quorum.No, ask(loser, node.Resume))
	assert.Equal(t, "0", b.server.Do("exists", "job"))
}

func TestALateMarkerWriteDoesNotHideAFlush(t *testing.T) {
	b := newBench(t)
	command := protocol.MarkerKey{Key: "__quorlock__:marker"}.Replace("", protocol.Marker{})
	write := func() string {
		op := b.writer(0).op(node.Raw, 1, "")
		op.Trace, op.Waiter, op.Command = nil, nil, command
		require.Equal(t, quorum.Yes, b.writer(0).run(op))
		return b.marker().ID
	}
	first := write()
	b.server.Flush()
	assert.NotEqual(t, first, write())
}
