//go:build unix

package quorlock_test

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestEventsTellALocksStory(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Embedded(t, 1))
	var kinds []quorlock.EventKind
	var log bytes.Buffer
	a := e.Process(quorlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
		quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) { kinds = append(kinds, event.Kind) })))
	m := a.Mutex("job\n", longTTL)

	lease := e.lock(m)
	e.unlock(e.lockIn(lease.Context(e.ctx), m))
	e.refused(m)
	_, err := m.Lock(e.within(ttl))
	require.Error(t, err)
	require.NoError(t, lease.Extend(e.ctx, 0))
	e.unlock(lease)

	lease = e.lock(m)
	a.Links.Set(proxy.Refusing)
	e.isOnly(lease.Extend(e.ctx, 0), quorlock.ErrUnavailable)
	a.Links.Set(proxy.Open)
	e.Delete("job\n")
	e.isOnly(lease.Extend(e.ctx, 0), quorlock.ErrLost)
	e.isOnly(lease.Unlock(e.ctx), quorlock.ErrLost)
	require.NoError(t, a.Close())

	assert.Equal(t, []quorlock.EventKind{
		"acquired", "refused", "waited", "refused", "renewed", "released",
		"acquired", "node_fault", "renewed", "node_recovered", "lost",
	}, kinds)
	assert.Contains(t, log.String(), `level=WARN msg="quorlock: lost" name="job\n"`)
	assert.NotContains(t, log.String(), "acquired")
}

func TestAStuckObserverCostsEventsAndNoLease(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Embedded(t, 1))
	stuck, seen := make(chan struct{}), make(chan quorlock.Event, 1<<17)
	a := e.process(quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) {
		<-stuck
		seen <- event
	})))
	lease := e.lock(a.Mutex("job", shortTTL))
	e.staysHeld(lease, e.process().Mutex("job"), 2*ttl)

	ended := e.within(0)
	for range 70_000 {
		_, _ = a.Mutex("other").TryLock(ended)
	}
	close(stuck)
	var events []quorlock.Event
	for !slices.ContainsFunc(events[max(len(events)-1, 0):], func(e quorlock.Event) bool { return e.Dropped > 0 }) {
		events = append(events, receive(e, seen))
	}
	assert.Less(t, len(events), 66_000)
}
