//go:build unix

package quorlock_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// Everyday Go, written inside a lock.

func (e *env) do(ctx context.Context, m quorlock.Mutex, work func(context.Context)) {
	e.Helper()
	require.NoError(e, quorlock.Do(ctx, m, func(ctx context.Context) error { work(ctx); return nil }))
}

func succeed(context.Context) error { return nil }

func TestWorkThatOutlivesALockRunsAfterIt(t *testing.T) {
	type key struct{}
	for name, detach := range map[string]func(context.Context) context.Context{
		"WithoutCancel": context.WithoutCancel, "Background": quorlock.Background,
	} {
		t.Run(name, func(t *testing.T) {
			e := alone(t)
			a := e.process()
			m := a.Mutex("job", quorlock.WithMaxWait(rig.Patience))
			var order []string
			done := make(chan error)
			e.do(context.WithValue(e.ctx, key{}, "child"), m, func(ctx context.Context) {
				go func() {
					done <- quorlock.Do(detach(ctx), m, func(ctx context.Context) error {
						order = append(order, ctx.Value(key{}).(string))
						return quorlock.Do(ctx, m, context.Context.Err)
					})
				}()
				e.awaitBlocked(a, 1)
				order = append(order, "parent")
			})
			require.NoError(t, receive(e, done))
			assert.Equal(t, []string{"parent", "child"}, order)
		})
	}
}

func TestBackgroundWorkIsNotFailedByItsParentsLoss(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	lease := e.lock(m)
	ctx := context.WithoutCancel(lease.Context(e.ctx))
	e.Delete("job")
	e.isOnly(lease.Extend(e.ctx, 0), quorlock.ErrLost)
	e.acquired(lockLater(ctx, m))
}

func TestAnErrgroupNestsOnlyWithShare(t *testing.T) {
	e := alone(t)
	rw := e.process().RWMutex("job")
	var s rig.Section
	fanOut := func(ctx context.Context, m quorlock.Mutex) error {
		group, ctx := errgroup.WithContext(ctx)
		for range 8 {
			group.Go(func() error { return quorlock.Do(ctx, m, func(context.Context) error { s.Pass(t); return nil }) })
		}
		return group.Wait()
	}
	e.do(e.ctx, rw, func(ctx context.Context) {
		for _, m := range []quorlock.Mutex{rw, rw.RLocker()} {
			err := fanOut(ctx, m)
			invalid(t, err, "quorlock.Share")
			assert.ErrorContains(t, err, "quorlock.Background")
		}
		assert.Zero(t, s.Entries.Load())
		require.NoError(t, fanOut(quorlock.Share(ctx), rw))
	})
	assert.EqualValues(t, 8, s.Entries.Load())
}

func TestASharedWorkersLeaseIsNotSharedInTurn(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	e.do(e.ctx, m, func(ctx context.Context) {
		shared := quorlock.Share(ctx)
		require.NoError(t, onAnotherGoroutine(func() error {
			return quorlock.Do(shared, m, func(inner context.Context) error {
				assert.ErrorIs(t, receive(e, lockLater(inner, m)).err, quorlock.ErrInvalid)
				return errors.Join(quorlock.Do(inner, m, succeed), quorlock.Do(shared, m, succeed))
			})
		}))
	})
}

func TestAReadNestsInAReadFromAnyGoroutine(t *testing.T) {
	e := alone(t)
	a, b := e.process(), e.process()
	read := a.RWMutex("doc").RLocker()
	ctx := e.lock(read).Context(e.ctx)
	lockLater(e.ctx, b.Mutex("doc"))
	e.awaitWaiters(a, "doc", 1)
	e.acquired(lockLater(ctx, read))
	e.acquired(lockLater(context.WithoutCancel(ctx), read))
}

func TestALeaseBelongsToTheFirstGoroutineThatTakesItsContext(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	lease := e.lock(m)
	require.NoError(t, onAnotherGoroutine(func() error { return quorlock.Do(lease.Context(e.ctx), m, succeed) }))
	e.isOnly(quorlock.Do(lease.Context(e.ctx), m, succeed), quorlock.ErrInvalid)
}

func TestOneGoroutineNestsAtAnyDepthWithAnyOfItsContexts(t *testing.T) {
	e := alone(t)
	a := e.process()
	m := a.RWMutex("job")
	var descend func(ctx context.Context, depth int)
	descend = func(ctx context.Context, depth int) {
		lease := e.lockIn(ctx, m)
		defer e.unlock(lease)
		switch {
		case depth == 0:
			e.unlock(e.lockIn(ctx, m.RLocker()))
			e.unlock(e.lockIn(ctx, a.MultiMutex([]string{"job", "other"})))
		case depth%5 == 0:
			descend(lease.Context(ctx), depth-1)
		default:
			descend(ctx, depth-1)
		}
	}
	e.do(e.ctx, m, func(ctx context.Context) { descend(ctx, 23) })
	e.awaitNoKeys()
}

func TestAWriteBesideTheGoroutinesOwnNestedReadDoesNotHang(t *testing.T) {
	e := alone(t)
	rw := e.process().RWMutex("doc")
	e.do(e.ctx, rw, func(ctx context.Context) {
		e.lockIn(ctx, rw.RLocker())
		_, err := rw.Lock(ctx)
		invalid(t, err, "wait for itself")
	})
}

func TestDoEndsTheLeasesThatAreStillNested(t *testing.T) {
	e := alone(t)
	a := e.process()
	m := a.Mutex("job")
	var forgotten []*quorlock.Lease
	e.do(e.ctx, m, func(ctx context.Context) {
		forgotten = append(forgotten, e.lockIn(ctx, m), e.lockIn(ctx, a.MultiMutex([]string{"job", "other"})))
	})
	assert.Empty(t, e.Keys(""))
	for _, lease := range forgotten {
		e.awaitEnd(lease, quorlock.ErrReleased)
		e.isOnly(lease.Unlock(e.ctx), quorlock.ErrReleased)
	}
}

func TestANestedDoEndsOnlyWhatIsNestedInIt(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	e.do(e.ctx, m, func(ctx context.Context) {
		earlier := e.lockIn(ctx, m)
		var forgotten *quorlock.Lease
		e.do(ctx, m, func(context.Context) { forgotten = e.lockIn(ctx, m) })
		e.isOnly(forgotten.Err(), quorlock.ErrReleased)
		require.NoError(t, earlier.Err())
	})
}

func TestDoReportsALossThatOnlyAForgottenLeasesReleaseFinds(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	e.isOnly(quorlock.Do(e.ctx, m, func(ctx context.Context) error {
		e.lockIn(ctx, m)
		e.Delete("job")
		return nil
	}), quorlock.ErrLost)
}

func TestAWorkerThatItsParentDidNotWaitForIsTold(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	inside, done := make(chan struct{}), make(chan error)
	e.do(e.ctx, m, func(ctx context.Context) {
		go func() {
			done <- quorlock.Do(quorlock.Share(context.WithoutCancel(ctx)), m, func(ctx context.Context) error {
				close(inside)
				<-ctx.Done()
				return nil
			})
		}()
		<-inside
	})
	e.isOnly(receive(e, done), quorlock.ErrReleased)
}

func TestWorkersThatRaceWithTheEndOfDoKeepNoLock(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	for range 30 {
		var workers sync.WaitGroup
		e.do(e.ctx, m, func(ctx context.Context) {
			for range 4 {
				workers.Go(func() {
					for ctx := quorlock.Share(ctx); ctx.Err() == nil; {
						if lease, err := m.Lock(ctx); err == nil {
							ctx = lease.Context(ctx) // and never unlocked
						}
					}
				})
			}
			runtime.Gosched()
		})
		workers.Wait()
		e.awaitGone("job")
	}
}

func TestANestedCallCannotChangeTheTerms(t *testing.T) {
	e := alone(t)
	a := e.process()
	minHold, maxHold := quorlock.WithMinHold, quorlock.WithMaxHold
	for i, c := range []struct {
		outer, inner quorlock.Option
		refused      string
	}{
		{minHold(0), minHold(time.Second), "MinHold"},
		{minHold(time.Second), minHold(2 * time.Second), "MinHold"},
		{minHold(time.Second), minHold(time.Second), ""},
		{maxHold(0), maxHold(time.Minute), "MaxHold"},
		{maxHold(time.Hour), maxHold(time.Minute), "MaxHold"},
		{maxHold(time.Minute), maxHold(time.Minute), ""},
		{maxHold(time.Minute), maxHold(time.Hour), ""},
	} {
		name := strconv.Itoa(i)
		e.do(e.ctx, a.Mutex(name, c.outer), func(ctx context.Context) {
			if err := quorlock.Do(ctx, a.Mutex(name, c.inner), succeed); c.refused != "" {
				invalid(t, err, c.refused)
			} else {
				require.NoError(t, err, i)
			}
		})
	}
}

func TestAHandlerBehindATimeoutGetsAClearError(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("order")
	var err error
	handler := http.TimeoutHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		err = quorlock.Do(r.Context(), m, succeed)
	}), rig.Patience, "")
	e.do(e.ctx, m, func(ctx context.Context) {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	})
	invalid(t, err, "Share")
}

func TestSingleflightNestsOnItsCallersGoroutineOnly(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("cache")
	var flights singleflight.Group
	e.do(e.ctx, m, func(ctx context.Context) {
		fill := func() (any, error) { return nil, quorlock.Do(ctx, m, succeed) }
		_, err, _ := flights.Do("key", fill)
		require.NoError(t, err)
		invalid(t, (<-flights.DoChan("key", fill)).Err, "Share")
	})
}

func TestAWorkerPoolThatIsGivenAStaleContextWaitsOrFails(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	var stale context.Context
	e.do(e.ctx, m, func(ctx context.Context) { stale = quorlock.Share(ctx) })
	e.lock(m)
	require.ErrorIs(t, receive(e, lockLater(stale, m)).err, context.Canceled)
	_, err := m.TryLock(context.WithoutCancel(stale))
	e.isOnly(err, quorlock.ErrLocked)
}

func TestDeferredCleanUpNestsAfterTheRequestHasEnded(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	request, cancel := context.WithCancel(e.ctx)
	e.do(request, m, func(ctx context.Context) {
		defer e.do(context.WithoutCancel(ctx), m, func(ctx context.Context) { require.NoError(t, ctx.Err()) })
		cancel()
	})
	e.awaitNoKeys()
}

func TestAPanicOrAGoexitInsideNestedLocksReleasesThem(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	for _, leave := range []func(){func() { panic("boom") }, runtime.Goexit} {
		var caller sync.WaitGroup
		caller.Go(func() {
			defer func() { _ = recover() }()
			_ = quorlock.Do(e.ctx, m, func(ctx context.Context) error {
				_, _ = m.Lock(ctx)
				return quorlock.Do(ctx, m, func(context.Context) error { leave(); return nil })
			})
		})
		caller.Wait()
		assert.Empty(t, e.Keys(""))
	}
}

func TestARetryLoopWithTheLostLeasesContextIsTold(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	tries := 0
	work := func(ctx context.Context) error {
		if tries++; tries > 1 {
			return nil
		}
		e.Delete("job")
		_ = quorlock.LeaseFrom(ctx, "job").Extend(ctx, 0)
		e.isOnly(quorlock.Do(context.WithoutCancel(ctx), m, succeed), quorlock.ErrLost)
		return ctx.Err()
	}
	e.isOnly(quorlock.Do(e.ctx, m, work), quorlock.ErrLost)
	require.NoError(t, quorlock.Do(e.ctx, m, work), "the caller's own context starts afresh")
}
