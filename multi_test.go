//go:build unix

package quorlock_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e contract) ASetIsAllOrNothing() {
	a, b := e.process(), e.process()
	set := a.MultiMutex([]string{"c", "a", "b", "a"})
	assert.Equal(e, "a,b,c", set.Name())

	blocker := e.lock(b.Mutex("b"))
	e.refused(set)
	_, err := set.Lock(e.within(ttl / 2))
	require.ErrorIs(e, err, context.DeadlineExceeded)
	e.awaitGone("a")
	e.awaitGone("c")

	waiter := lockLater(e.ctx, set)
	e.awaitWaiters(b, "b", 1)
	e.unlock(e.lock(b.Mutex("c"))) // later names are not held during the wait
	e.unlock(blocker)
	lease := e.acquired(waiter)
	for _, name := range []string{"a", "b", "c"} {
		e.refused(b.Mutex(name))
	}
	e.unlock(lease)
	e.awaitNoKeys()
}

func (e contract) OverlappingSetsNeverDeadlock() {
	e.busy()
	var sections [5]rig.Section
	var callers sync.WaitGroup
	for seed := range uint64(4) {
		p := e.process()
		for caller := range uint64(2) {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(seed, caller))
				for range 4 {
					picked := random.Perm(len(sections))[:2+random.IntN(2)]
					var names []string
					for _, i := range picked {
						names = append(names, strconv.Itoa(i))
					}
					assert.NoError(e, quorlock.Do(e.ctx, p.MultiMutex(names), func(context.Context) error {
						for _, i := range picked {
							sections[i].Pass(e)
						}
						return nil
					}))
				}
			})
		}
	}
	callers.Wait()
	e.awaitNoKeys()
}

func (e contract) ASetKeepsItsEarlierNamesAliveWhileItWaits() {
	a, b := e.process(shortTTL), e.process()
	blocker := e.lock(b.Mutex("b"))
	waiter := lockLater(e.ctx, a.MultiMutex([]string{"a", "b"}, fixed))
	e.awaitWaiters(b, "b", 1)
	time.Sleep(ttl + ttl/5)
	e.refused(b.Mutex("a"))
	released := time.Now()
	e.unlock(blocker)
	lease := e.acquired(waiter)
	assert.Greater(e, lease.Until().Sub(released), ttl/2)
	e.awaitEnd(lease, quorlock.ErrLost) // from here on it is a fixed lease
}

func (e contract) AFailedSetKeepsNoMinHold() {
	a, b := e.process(), e.process()
	e.lock(b.Mutex("b"))
	e.refused(a.MultiMutex([]string{"a", "b"}, quorlock.WithMinHold(time.Minute)))
	e.awaitGone("a")
}

func (e contract) LosingOneNameLosesAll() {
	a := e.process()
	lease := e.lock(a.MultiMutex([]string{"a", "b"}))
	member := e.lockIn(lease.Context(e.ctx), a.Mutex("a"))
	e.eventually("the loss", func() bool {
		e.Delete(e.prefix + "b")
		return lease.Extend(e.ctx, 0) != nil
	})
	e.awaitEnd(lease, quorlock.ErrLost)
	e.awaitEnd(member, quorlock.ErrLost)
	e.isOnly(member.Unlock(e.ctx), quorlock.ErrLost)
	e.isOnly(lease.Unlock(e.ctx), quorlock.ErrLost)
	e.awaitGone("a")
}

func (e contract) MembersNestAndShareOneFence() {
	a := e.process()
	lease := e.lock(a.MultiMutex([]string{"a", "b", "c"}))
	ctx := lease.Context(e.ctx)
	assert.Same(e, lease, quorlock.LeaseFrom(ctx, "b"))
	member, subset := e.lockIn(ctx, a.Mutex("c")), e.lockIn(ctx, a.MultiMutex([]string{"b", "a"}))
	assert.Equal(e, e.fence(member), e.fence(lease))
	assert.Equal(e, e.fence(subset), e.fence(lease))
	_, err := lease.Detach()
	e.isOnly(err, quorlock.ErrInvalid)

	e.unlock(member)
	wider := e.lockIn(ctx, a.MultiMutex([]string{"c", "d"}))
	_, err = wider.Fence(e.ctx)
	e.isOnly(err, quorlock.ErrInvalid)
	for _, l := range []*quorlock.Lease{wider, lease, subset} {
		e.unlock(l)
	}
	e.awaitNoKeys()
}

func TestASetThatIsHandedOneNameLocallyKeepsItWithoutTheWatchdog(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a, b := e.process(shortTTL, fixed), e.process(longTTL)
	blockers := []*quorlock.Lease{e.lock(b.Mutex("a")), e.lock(b.Mutex("b"))}
	go func() { _ = quorlock.Do(e.ctx, a.Mutex("a"), succeed) }()
	e.awaitBlocked(a, 1)
	set := lockLater(e.ctx, a.MultiMutex([]string{"a", "b"}))
	e.awaitBlocked(a, 2)
	e.unlock(blockers[0])
	e.awaitWaiters(b, "b", 1)

	_, err := b.Mutex("a").Lock(e.within(2 * ttl))
	e.isOnly(err, quorlock.ErrLocked)
	e.unlock(blockers[1])
	e.acquired(set)
}

func TestAnExtendThatFailsForOneNameChangesNone(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process(quorlock.WithTTL(5*time.Second), fixed)
	set := e.lock(a.MultiMutex([]string{"a", "b"}))
	member := e.lockIn(set.Context(e.ctx), a.Mutex("a"))
	until := member.Until()

	e.Servers[0].Do("acl", "setuser", "default", "resetkeys", "~a", "~__quorlock__:*")
	e.isOnly(set.Extend(e.ctx, 9*time.Second), quorlock.ErrUnavailable)
	assert.Equal(t, until, member.Until())
	require.NoError(t, member.Extend(e.ctx, 0))
	assert.Less(t, time.Until(member.Until()), 5*time.Second, "it has kept its TTL")
}

func TestACallThatCannotDrawItsFenceSpendsNoMinHold(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process(quorlock.WithMinHold(time.Hour), quorlock.WithFence(true))
	e.Servers[0].Do("del", "__quorlock__:fence")
	e.Servers[0].Do("rpush", "__quorlock__:fence", "not a counter")
	for _, m := range []quorlock.Mutex{a.Mutex("a"), a.MultiMutex([]string{"a", "b"})} {
		_, err := m.TryLock(e.ctx)
		e.isOnly(err, quorlock.ErrUnavailable)
		e.awaitGone("a")
	}
}
