//go:build unix

package quorlock_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/locktest"
)

// gated returns a Locker on an embedded node, which is sent nothing until gate is closed.
func gated(t *testing.T, gate <-chan struct{}, acquires *atomic.Int32) *quorlock.Locker {
	clients := locktest.NewCluster(t, 1).Clients()
	owners := map[string]bool{}
	var mu sync.Mutex
	clients[0].AddHook(rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		<-gate
		mu.Lock()
		for _, word := range batch.Words() {
			if value := protocol.Value(word); value.Ours() {
				owners[string(value.Owner())] = true
			}
		}
		acquires.Store(int32(len(owners)))
		mu.Unlock()
		return send(batch)
	}))
	return rig.Open(t, rig.Nodes(t, "go-redis", clients))
}

// The local handover, on a fake clock: which leases pass to the next caller, and which go back through Redis.
func TestWhichLeasesArePassedOnLocally(t *testing.T) {
	unlock := func(lease *quorlock.Lease) { _ = lease.Unlock(context.Background()) }
	after := func(d time.Duration) func(*quorlock.Lease) {
		return func(lease *quorlock.Lease) { time.Sleep(d); unlock(lease) }
	}
	minHold, brief := quorlock.WithMinHold(time.Second), quorlock.WithTTL(100*time.Millisecond)
	for name, c := range map[string]struct {
		first, next quorlock.Option
		end         func(*quorlock.Lease)
		passed      bool
	}{
		"an ordinary one":   {longTTL, longTTL, after(10 * time.Millisecond), true},
		"after the turn":    {longTTL, longTTL, after(21 * time.Millisecond), false},
		"with another TTL":  {longTTL, shortTTL, unlock, false},
		"with MinHold":      {minHold, minHold, unlock, false},
		"with too little":   {brief, brief, after(10 * time.Millisecond), false},
		"when detached":     {longTTL, longTTL, func(l *quorlock.Lease) { _, _ = l.Detach(); unlock(l) }, false},
		"after a new TTL":   {longTTL, longTTL, func(l *quorlock.Lease) { _ = l.Extend(context.Background(), time.Hour); unlock(l) }, false},
		"after a plain one": {longTTL, longTTL, func(l *quorlock.Lease) { _ = l.Extend(context.Background(), 0); unlock(l) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sets atomic.Int32
				gate := make(chan struct{})
				locker := gated(t, gate, &sets)
				first := lockLater(t.Context(), locker.Mutex("job", c.first))
				synctest.Wait()
				next := lockLater(t.Context(), locker.Mutex("job", c.next))
				synctest.Wait()
				close(gate)
				c.end((<-first).lease)
				require.NoError(t, (<-next).err)
				assert.Equal(t, c.passed, sets.Load() == 1)
			})
		})
	}
}

// At the very instant of expiry the timer and the caller are both due, as they are after a pause.
func TestErrReadsTheClock(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			open := make(chan struct{})
			close(open)
			lease, err := gated(t, open, new(atomic.Int32)).Mutex("job", fixed).Lock(t.Context())
			require.NoError(t, err)
			ctx := lease.Context(t.Context())
			time.Sleep(time.Until(lease.Until()))
			require.Error(t, ctx.Err())
			require.ErrorIs(t, lease.Err(), quorlock.ErrLost)
		})
	}
}
