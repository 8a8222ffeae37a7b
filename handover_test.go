//go:build unix

package quorlock_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// agreeable returns a Locker whose client says yes to everything once gate is closed, and never reaches its server.
func agreeable(t *testing.T, gate <-chan struct{}, acquires *atomic.Int32) *quorlock.Locker {
	clients := rig.Clients(t, "127.0.0.1:0")
	clients[0].AddHook(rig.Intercept(func(batch rig.Batch, _ func(rig.Batch) error) error {
		<-gate
		reply := []any{"", int64(1)}
		for _, arg := range batch.Words() {
			if arg == "set" || arg == "lock" {
				acquires.Add(1)
			}
			if slices.Contains([]string{"lock", "renew", "release"}, arg) {
				reply = append(reply, int64(1))
			}
		}
		for _, cmd := range batch {
			cmd.(interface{ SetVal(any) }).SetVal(reply)
		}
		return nil
	}))
	return rig.NewLocker(t, clients, single.WithReplicaAcks(0))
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
				locker := agreeable(t, gate, &sets)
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
			lease, err := agreeable(t, open, new(atomic.Int32)).Mutex("job", fixed).Lock(t.Context())
			require.NoError(t, err)
			ctx := lease.Context(t.Context())
			time.Sleep(time.Until(lease.Until()))
			require.Error(t, ctx.Err())
			require.ErrorIs(t, lease.Err(), quorlock.ErrLost)
		})
	}
}
