//go:build unix

package quorlock_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e *env) awaitBlocked(p *rig.Process, n int) {
	e.Helper()
	e.eventually("the blocked calls", func() bool { return len(p.Snapshot().Blocked) == n })
}

func (e contract) ASemaphoreAdmitsItsSizeAndNoMore() {
	a, b := e.process().Semaphore("api", 3), e.process().Semaphore("api", 3)
	first := e.lock(a)
	leases := []*quorlock.Lease{first, e.lockIn(first.Context(e.ctx), a), e.try(b)}
	var names []string
	for _, lease := range leases {
		names = append(names, lease.Name())
	}
	assert.ElementsMatch(e, []string{"api#0", "api#1", "api#2"}, names)
	assert.Equal(e, "api", a.Name())
	assert.Same(e, first, quorlock.LeaseFrom(first.Context(e.ctx), "api"))
	e.unlock(e.try(e.process().Mutex("api")))

	e.refused(a)
	_, err := b.Lock(e.within(ttl / 2))
	e.isOnly(err, quorlock.ErrLocked)
	require.ErrorIs(e, err, context.DeadlineExceeded)
	var locked *quorlock.LockedError
	require.ErrorAs(e, err, &locked)
	assert.Equal(e, quorlock.LockedError{Name: "api"}, *locked)

	waiter := lockLater(e.ctx, b)
	fence := e.fence(first)
	e.unlock(first)
	leases[0] = e.acquired(waiter)
	assert.Equal(e, first.Name(), leases[0].Name())
	assert.Greater(e, e.fence(leases[0]), fence)
	for _, lease := range leases {
		e.unlock(lease)
	}
	e.awaitNoKeys()
}

func (e contract) ABusySemaphoreKeepsEachSlotToOneCallerAndStarvesNobody() {
	e.busy()
	sections := map[string]*rig.Section{"api#0": {}, "api#1": {}, "api#2": {}}
	var callers sync.WaitGroup
	for _, size := range []int{3, 3, 2} { // the last disagrees
		m := e.process().Semaphore("api", size)
		for range 4 {
			callers.Go(func() {
				for range 3 {
					assert.NoError(e, quorlock.Do(e.ctx, m, func(ctx context.Context) error {
						sections[quorlock.LeaseFrom(ctx, "api").Name()].Pass(e)
						return nil
					}))
				}
			})
		}
	}
	callers.Wait()
	e.awaitNoKeys()
}

func (e contract) ASemaphoresWaitersAreServedInOrderOfArrival() {
	a, b, c := e.process(longTTL), e.process(longTTL), e.process(longTTL)
	lease := e.lockEverywhere(a.Mutex("api#0"))
	first := lockLater(e.ctx, b.Semaphore("api", 1))
	e.eventually("the gate", func() bool { return e.Copies(e.prefix+"api#gate") == len(e.Admins) })
	second := lockLater(e.ctx, c.Semaphore("api", 1))
	e.awaitWaiters(a, "api#gate", 1)
	third := lockLater(e.ctx, b.Semaphore("api", 1))
	e.awaitBlocked(b, 2)
	for _, waiter := range []<-chan outcome{first, second, third} {
		e.unlock(lease)
		lease = e.acquired(waiter)
	}
}

func (e contract) NobodyOvertakesTheHolderOfASemaphoresGate() {
	a := e.process(longTTL)
	gate := e.lockEverywhere(e.process(longTTL).Mutex("api#gate"))
	e.refused(a.Semaphore("api", 2))
	waiter := lockLater(e.ctx, a.Semaphore("api", 2))
	e.awaitWaiters(a, "api#gate", 1)
	e.unlock(gate)
	e.acquired(waiter)
}

func (e contract) ACrashedHoldersSlotComesBackWithinATTL() {
	a, b := e.process(shortTTL), e.process(shortTTL)
	e.lock(a.Semaphore("api", 2))
	kept := e.lock(b.Semaphore("api", 2))
	require.NoError(e, a.Close())
	next := e.acquired(lockLater(e.ctx, b.Semaphore("api", 2)))
	assert.NotEqual(e, kept.Name(), next.Name())
	e.staysHeld(kept, b.Semaphore("api", 2), ttl)
}

func (e contract) ClosingLeavesASemaphoresGateToOthers() {
	a, b := e.process(longTTL), e.process(longTTL)
	e.lock(a.Semaphore("api", 1))
	waiter := lockLater(e.ctx, b.Semaphore("api", 1))
	e.eventually("the gate", func() bool { return e.Copies(e.prefix+"api#gate") > 0 })
	require.NoError(e, b.Close())
	e.isOnly(receive(e.env, waiter).err, quorlock.ErrClosed)
	e.awaitGone("api#gate")
}

func (e contract) AnyMutexTakesEachFreeNameOnce() {
	a, b := e.process(), e.process()
	names := []string{"s3", "s0", "s1", "s2", "s0"}
	own := e.lock(a.Mutex("s1"))
	ctx := own.Context(e.ctx)
	e.lock(b.Mutex("s2"))

	first := e.lockIn(ctx, a.AnyMutex(names))
	second, err := a.AnyMutex(names).TryLock(ctx)
	require.NoError(e, err)
	assert.ElementsMatch(e, []string{"s0", "s3"}, []string{first.Name(), second.Name()})
	e.refused(b.Mutex(first.Name()))
	e.refused(a.AnyMutex(names))
	e.refused(b.AnyMutex(names))

	waiter := lockLater(e.ctx, b.AnyMutex(names))
	e.awaitBlocked(b, 1)
	e.unlock(own)
	assert.Equal(e, "s1", e.acquired(waiter).Name())
}

func (e contract) SimultaneousTryLocksOfAnyMutexAllGetAName() {
	e.busy()
	var names []string
	for i := range 8 {
		names = append(names, "shard:"+strconv.Itoa(i))
	}
	var claimed sync.Map
	var callers sync.WaitGroup
	for _, p := range []*rig.Process{e.process(), e.process()} {
		for range len(names) / 2 {
			callers.Go(func() {
				if lease, err := p.AnyMutex(names).TryLock(e.ctx); assert.NoError(e, err) {
					_, twice := claimed.LoadOrStore(lease.Name(), true)
					assert.False(e, twice)
				}
			})
		}
	}
	callers.Wait()
}

func (e underFaults) ASemaphoreRidesOutAnOutage() {
	a := e.process()
	m := a.Semaphore("api", 2)
	a.Links.Set(proxy.Refusing)
	_, err := m.TryLock(e.ctx)
	e.isOnly(err, quorlock.ErrUnavailable)
	waiter := lockLater(e.ctx, m)
	_, err = m.Lock(e.within(ttl / 3))
	e.isOnly(err, quorlock.ErrUnavailable)
	a.Links.Set(proxy.Open)
	e.acquired(waiter)
}

func TestASemaphoreNeedsASizeInRange(t *testing.T) {
	e := alone(t)
	a := e.process()
	for cause, m := range map[string]quorlock.Mutex{
		"size of 0":              a.Semaphore("api", 0),
		"size of 10001":          a.Semaphore("api", 10_001),
		"a name is empty":        a.Semaphore("", 1),
		"list of names is empty": a.AnyMutex(nil),
		"WithMinHold":            a.AnyMutex([]string{"a"}, quorlock.WithMinHold(-1)),
	} {
		_, err := m.Lock(e.ctx)
		invalid(t, err, cause)
	}
}

func TestTheLargestSemaphoreFillsUpAndDrains(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	e.busy()
	const size = 10_000
	leases := make(chan *quorlock.Lease, size)
	a, b := e.process(longTTL).Semaphore("api", size), e.process(longTTL).Semaphore("api", size)
	var callers sync.WaitGroup
	for i := range size {
		callers.Go(func() {
			lease, err := []quorlock.Mutex{a, b}[i%2].Lock(e.ctx)
			assert.NoError(t, err)
			leases <- lease
		})
	}
	callers.Wait()
	e.refused(a)
	last := <-leases
	e.unlock(last)
	assert.Equal(t, last.Name(), e.try(b).Name())
}

func TestAnUncontendedSemaphoreCostsOneRoundTrip(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process(longTTL)
	const delay = 150 * time.Millisecond
	m := a.Semaphore("api", 2)
	e.unlock(e.lock(m))
	e.lock(m)
	a.Links[0].Delay(delay)
	// The fastest of a few, as a busy machine only ever adds time. A second round trip would be in all of them.
	fastest := time.Hour
	for range 3 {
		start := time.Now()
		lease := e.lock(m)
		fastest = min(fastest, time.Since(start))
		e.unlock(lease)
	}
	assert.Less(t, fastest, 4*delay)
}

func TestASemaphoresEventsAreThoseOfItsSlots(t *testing.T) {
	e := alone(t)
	var story []string
	a := e.Process(quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) {
		story = append(story, fmt.Sprint(event.Kind, " ", event.Name))
	})))
	lease := e.lock(a.Semaphore("api", 1))
	waiter := lockLater(e.ctx, a.Semaphore("api", 1))
	e.awaitBlocked(a, 1)
	assert.Equal(t, "api", a.Snapshot().Blocked[0].Name)
	e.unlock(lease)
	e.unlock(e.acquired(waiter))
	require.NoError(t, a.Close())
	assert.Equal(t, []string{"acquired api#0", "released api#0", "waited api", "acquired api#0", "released api#0"}, story)
}

func (e contract) ASlotsReleaseWakesAWaiterInAnotherProcess() {
	a, b := e.process(longTTL), e.process(longTTL, noPolling)
	for _, pool := range []func(*rig.Process) quorlock.Mutex{
		func(p *rig.Process) quorlock.Mutex { return p.Semaphore("api", 2) },
		func(p *rig.Process) quorlock.Mutex { return p.AnyMutex([]string{"x", "y"}) },
	} {
		e.lock(pool(a))
		lease := e.lock(pool(a))
		waiter := lockLater(e.ctx, pool(b))
		e.awaitBlocked(b, 1)
		settle()
		e.unlock(lease)
		assert.Equal(e, lease.Name(), e.acquired(waiter).Name())
	}
}
