//go:build unix

package node_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// pile submits n plain acquires on distinct keys, which all answer on one channel.
func (b *bench) pile(n int, sink node.Sink, obsolete bool) {
	for i := range n {
		op := b.owner(1).op(node.Acquire, 1, strconv.Itoa(i))
		op.First, op.Sink = true, sink
		op.Obsolete.Store(obsolete)
		b.Submit(op, nil)
	}
}

func TestAReleaseDoesNotOvertakeItsAcquire(t *testing.T) {
	b := newBench(t)
	b.owner(2).run(b.owner(2).op(node.Acquire, 1, "first")) // so that the next one is sent at once
	deliver := b.link.HoldOpen()
	a := b.owner(1)
	acquire, release := a.op(node.Acquire, 1, "job"), a.op(node.Release, 1, "job")
	b.Submit(acquire, nil)
	time.Sleep(50 * time.Millisecond)
	b.Submit(release, nil)

	require.Equal(t, quorum.Yes, a.run(b.owner(1).op(node.Acquire, 1, "other")), "other keys pass")
	deliver()
	<-acquire.Sink.(answers)
	<-release.Sink.(answers)
	assert.Equal(t, "0", b.server.Do("exists", "job"))
}

func TestAStalledFlightThatNobodyAwaitsHoldsUpNoOtherOperation(t *testing.T) {
	b := newBench(t)
	b.owner(1).do(node.Inspect, 1, quorum.No)
	time.Sleep(1100 * time.Millisecond) // the timer of that dial would end the wait too
	for range 100 {                     // until the server counts as near
		b.owner(1).do(node.Inspect, 1, quorum.No)
	}
	defer b.link.HoldOpen()()
	decided := b.owner(1).op(node.Inspect, 1, "job")
	decided.Timeouts.Usual = time.Hour
	decided.Obsolete.Store(true)
	b.Submit(decided, nil)
	time.Sleep(5 * time.Millisecond) // so that the two do not share a batch

	a := b.owner(2)
	other := a.op(node.Acquire, 1, "other")
	other.Timeouts.Usual = 3 * time.Second
	assert.Equal(t, quorum.Yes, a.run(other))
}

func TestConcurrentOperationsShareRoundTrips(t *testing.T) {
	b := newBench(t)
	b.link.Set(proxy.Stalled)
	sink := make(answers, 5000)
	b.pile(cap(sink), sink, false)
	b.link.Set(proxy.Open)
	for range cap(sink) {
		require.Equal(t, quorum.Yes, <-sink)
	}
	reads, err := strconv.Atoi(b.server.Info("total_reads_processed"))
	require.NoError(t, err)
	assert.Less(t, reads, 500)
}

func TestARenewalGoesAheadOfWaitingAcquires(t *testing.T) {
	b := newBench(t)
	a := b.owner(1)
	a.do(node.Acquire, 1, quorum.Yes)
	b.link.Delay(20 * time.Millisecond)
	sink := make(answers, 60_000)
	b.link.Set(proxy.Stalled)
	b.pile(cap(sink), sink, false)
	renewal := a.op(node.Renew, 1, "job")
	b.Submit(renewal, nil)
	b.link.Set(proxy.Open)
	require.Equal(t, quorum.Yes, <-renewal.Sink.(answers))
	assert.Less(t, len(sink), cap(sink)/2)
}

func TestAFrozenNodeKeepsNeitherGoroutinesNorObsoleteOperations(t *testing.T) {
	b := newBench(t)
	b.server.Freeze()
	b.pile(1, nil, false)
	time.Sleep(100 * time.Millisecond)
	sink := make(answers, 50_000)
	b.pile(cap(sink), sink, true)
	assert.Greater(t, len(sink), cap(sink)-6000, "all but a few batches are answered already")
	assert.Less(t, runtime.NumGoroutine(), 2000)
}

func TestALinkThatHasSeenANewServerDoesNotGoBackToTheOldOne(t *testing.T) {
	b := newBench(t)
	successor := rig.Start(t)
	a, other := b.owner(1), b.owner(2)
	require.Equal(t, quorum.Yes, other.run(other.op(node.Acquire, 1, "other")))
	deliver := b.link.HoldOpen()
	slow := other.op(node.Inspect, 1, "other")
	b.Submit(slow, nil)
	b.link.Move(successor.Addr())

	acquire := a.op(node.Acquire, 1, "job")
	acquire.First = true
	acquire.Term.Acquire = true
	time.Sleep(50 * time.Millisecond) // so that the two do not share a batch
	b.Submit(acquire, nil)
	rig.Eventually(t, "the write on the new server", func() bool { return successor.Do("exists", "job") == "1" })
	time.Sleep(50 * time.Millisecond) // for the reply, whose check voids that vote
	deliver()

	assert.Equal(t, quorum.Unknown, <-acquire.Sink.(answers), "the new server is in quarantine")
	a.run(a.op(node.Release, 1, "job"))
	assert.Equal(t, "0", successor.Do("exists", "job"))
}
