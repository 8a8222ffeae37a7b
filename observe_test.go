//go:build unix

package quorlock_test

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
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

func (e contract) EachAcquisitionIsReportedAfterTheEndOfTheLast() {
	e.busy()
	var holder uint64 // the ID of the open acquisition
	acquisitions := 0
	a := e.process(quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) {
		switch event.Kind {
		case quorlock.EventAcquired:
			assert.Zero(e, holder)
			assert.NotZero(e, event.ID)
			holder = event.ID
			acquisitions++
		case quorlock.EventReleased:
			assert.Equal(e, holder, event.ID)
			holder = 0
		default:
		}
	})))
	var callers sync.WaitGroup
	for i := range 8 {
		// Callers with other terms get the lock through Redis, and the rest from each other.
		m := a.Mutex("job", quorlock.WithHolder(strconv.Itoa(i/3)))
		callers.Go(func() {
			for range 8 {
				assert.NoError(e, quorlock.Do(e.ctx, m, succeed))
			}
		})
	}
	callers.Wait()
	require.NoError(e, a.Close())
	assert.Equal(e, 1+8*8, acquisitions)
}

func TestAnUnusuallyLongWaitOrHoldIsReportedOnceWithItsCallSite(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	var log bytes.Buffer
	long := make(chan quorlock.Event, 10)
	a := e.process(shortTTL, quorlock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
		quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) {
			if event.Site != "" {
				long <- event
			}
		})))
	m := a.Mutex("job")
	var waitSite string
	holdSite, err := here(), quorlock.Do(e.ctx, m, func(context.Context) error {
		_, err := m.Lock(e.within(ttl)) // not long
		e.isOnly(err, quorlock.ErrLocked)
		waitSite, err = here(), quorlock.Do(e.within(3*ttl+ttl/2), m, succeed)
		return err
	})
	e.isOnly(err, quorlock.ErrLocked)
	require.NoError(t, a.Close())

	require.Len(t, long, 2)
	sites := map[quorlock.EventKind]string{}
	for range 2 {
		event := <-long
		sites[event.Kind] = event.Site
		assert.Equal(t, "job", event.Name)
		assert.GreaterOrEqual(t, event.Duration, 3*ttl)
	}
	assert.Equal(t, map[quorlock.EventKind]string{quorlock.EventLongHold: holdSite, quorlock.EventLongWait: waitSite}, sites)
	assert.Regexp(t, `level=WARN msg="quorlock: long_hold" name=job .* site=\S+observe_test.go`, log.String())
}
