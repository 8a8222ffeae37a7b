//go:build unix

package quorlock_test

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e contract) WaitersAreServedInOrderOfArrivalAndWokenByTheRelease() {
	a := e.process(longTTL)
	lease := e.lockEverywhere(a.Mutex("job"))
	var waiters []<-chan outcome
	for i := range 5 {
		waiters = append(waiters, lockLater(e.ctx, e.process(longTTL).Mutex("job", noPolling)))
		e.awaitWaiters(a, "job", i+1)
	}
	for _, waiter := range waiters {
		e.unlock(lease)
		e.refused(a.Mutex("job")) // nobody slips in between
		lease = e.acquired(waiter)
	}
	e.unlock(lease)
	e.awaitNoKeys()
}

func (e contract) ALongWaitGivesAFullLease() {
	a, b := e.process(), e.process(shortTTL)
	for _, wait := range []time.Duration{ttl / 4, ttl / 2, 2 * ttl} {
		held := e.lock(a.Mutex("job"))
		waiter := lockLater(e.ctx, b.Mutex("job", noPolling))
		time.Sleep(wait)
		released := time.Now()
		e.unlock(held)
		lease := e.acquired(waiter)
		assert.Greater(e, lease.Until().Sub(released), ttl*8/10)
		e.unlock(lease)
	}
}

func (e contract) AWaiterComesBackWhenTheHoldersKeyExpires() {
	a, b := e.process(shortTTL), e.process()
	e.lockEverywhere(a.Mutex("job"))
	require.NoError(e, a.Close())
	e.acquired(lockLater(e.ctx, b.Mutex("job", noPolling)))
}

func (e contract) CancelledWaitersLeaveNothingBehind() {
	a := e.process(longTTL)
	lease := e.lockEverywhere(a.Mutex("job"))
	ctx, cancel := context.WithCancel(e.ctx)
	quitter := lockLater(ctx, e.process(longTTL).Mutex("job", noPolling))
	e.awaitWaiters(a, "job", 1)
	next := lockLater(e.ctx, e.process(longTTL).Mutex("job", noPolling))
	e.awaitWaiters(a, "job", 2)

	cancel()
	require.ErrorIs(e, receive(e.env, quitter).err, context.Canceled)
	e.awaitWaiters(a, "job", 1)
	e.unlock(lease)
	e.unlock(e.acquired(next))
	e.awaitNoKeys()
}

func (e contract) OneOfTenSimultaneousTryLocksWins() {
	e.busy()
	var processes []*rig.Process
	for range 10 {
		processes = append(processes, e.process(longTTL))
	}
	rounds := 50
	if len(e.Nodes) > len(e.Servers) {
		rounds = 10 // miniredis is slow
	}
	for round := range rounds {
		var callers sync.WaitGroup
		start, winners := make(chan struct{}), make(chan *quorlock.Lease, len(processes))
		for _, p := range processes {
			callers.Go(func() {
				<-start
				if lease, err := p.Mutex("job").TryLock(e.ctx); err == nil {
					winners <- lease
				} else {
					assert.ErrorIs(e, err, quorlock.ErrLocked)
				}
			})
		}
		close(start)
		callers.Wait()
		require.Len(e, winners, 1, "round %d", round)
		e.unlock(<-winners)
	}
}

func (e contract) FencesRiseAcrossLocalHandovers() {
	e.busy()
	var last atomic.Int64
	var callers sync.WaitGroup
	for _, p := range []*rig.Process{e.process(), e.process()} {
		for range 8 {
			callers.Go(func() {
				for range 3 {
					assert.NoError(e, quorlock.Do(e.ctx, p.Mutex("job"), func(ctx context.Context) error {
						n, err := quorlock.LeaseFrom(ctx, "job").Fence(ctx)
						assert.Greater(e, n, last.Swap(n))
						return err
					}))
				}
			})
		}
	}
	callers.Wait()
}

func (e contract) ABusyProcessDoesNotStarveAnother() {
	a, b := e.process(), e.process()
	ctx, stop := context.WithCancel(e.ctx)
	var callers sync.WaitGroup
	var s rig.Section
	for range 8 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_ = quorlock.Do(ctx, a.Mutex("job"), func(context.Context) error { s.Pass(e); return nil })
			}
		})
	}
	e.eventually("the busy process", func() bool { return s.Entries.Load() > 20 })
	e.unlock(e.acquired(lockLater(e.ctx, b.Mutex("job"))))
	stop()
	callers.Wait()
}

func (e underFaults) WaitingWorksWhenMessagesAreLost() {
	a, b := e.process(longTTL), e.process(longTTL)
	for _, link := range b.Links {
		link.DropMessages(true)
	}
	lease := e.lock(a.Mutex("job"))
	waiter := lockLater(e.ctx, b.Mutex("job"))
	e.awaitWaiters(a, "job", 1)
	e.unlock(lease)
	e.acquired(waiter)
}

func (e underFaults) ADeadWaiterIsSkipped() {
	a, dead := e.process(longTTL), e.process(longTTL)
	lease := e.lockEverywhere(a.Mutex("job"))
	// An attempt that arrives after its sender's death looks like that of a live waiter without a subscription, so the
	// waiter must be at rest, and must not get through when the loss of its first link wakes it.
	lockLater(e.ctx, dead.Mutex("job", noPolling))
	listening := regexp.MustCompile(` w \d+ \d+ 1 `)
	for _, admin := range e.Admins {
		e.eventually("a subscribed waiter", func() bool {
			return slices.ContainsFunc(admin.ZRange(e.ctx, "__quorlock__:queue:job", 0, -1).Val(), listening.MatchString)
		})
	}
	next := lockLater(e.ctx, e.process(longTTL).Mutex("job"))
	e.awaitWaiters(a, "job", 2)
	dead.Links.Set(proxy.Stalled)
	dead.Links.Set(proxy.Refusing)
	e.awaitWaiters(a, "job", 1)
	e.unlock(lease)
	e.acquired(next)
}

func (e underFaults) ASilentWaiterDelaysTheNextByItsTTLAtMost() {
	a, silent := e.process(longTTL), e.process(shortTTL)
	lease := e.lockEverywhere(a.Mutex("job"))
	lockLater(e.ctx, silent.Mutex("job", noPolling))
	e.awaitWaiters(a, "job", 1)
	next := lockLater(e.ctx, e.process(longTTL).Mutex("job"))
	e.awaitWaiters(a, "job", 2)
	silent.Links.Set(proxy.Stalled)
	e.unlock(lease)
	e.acquired(next)
}

func (e underFaults) AVoteOnASlowLinkIsNotCutShortByTheBackoff() {
	a := e.process(quorlock.WithBackoff(quorlock.ConstantBackoff(time.Millisecond)))
	for _, link := range a.Links {
		link.Delay(30 * time.Millisecond)
	}
	e.acquired(lockLater(e.ctx, a.Mutex("job")))
}

func commands(t *testing.T, s *rig.Server) int {
	n, err := strconv.Atoi(s.Info("total_commands_processed"))
	require.NoError(t, err)
	return n
}

func TestLocalWaitersCauseTheTrafficOfOne(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a, b := e.process(longTTL), e.process(longTTL, noPolling)
	lease := e.lock(a.Mutex("job"))

	var callers sync.WaitGroup
	var s rig.Section
	call := func() {
		assert.NoError(t, quorlock.Do(e.ctx, b.Mutex("job"), func(context.Context) error { s.Entries.Add(1); return nil }))
	}
	callers.Go(call)
	rig.Eventually(t, "the first to subscribe", func() bool { return e.Servers[0].Subscriptions() == 1 })
	before := commands(t, e.Servers[0])
	for range 5000 - 1 {
		callers.Go(call)
	}
	rig.Eventually(t, "all to wait", func() bool { return len(b.Snapshot().Blocked) == 5000 })
	time.Sleep(ttl / 3)
	assert.Less(t, commands(t, e.Servers[0])-before, 50, "scripts' own commands and the checks included")
	e.awaitWaiters(a, "job", 1)

	e.unlock(lease)
	callers.Wait()
	assert.EqualValues(t, 5000, s.Entries.Load())
	assert.Less(t, commands(t, e.Servers[0])-before, 5000, "the lock passes between them without Redis")
}

func TestAnUncontendedLockIsAPlainSetWithoutASubscription(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a, server := e.process(longTTL), e.Servers[0]
	server.Do("config", "resetstat")
	e.lock(a.Mutex("job"))
	assert.Contains(t, server.Info("cmdstat_set"), "calls=1,")
	assert.Empty(t, server.Info("cmdstat_evalsha"))

	e.refused(a.Mutex("job"))
	assert.Empty(t, server.Info("cmdstat_subscribe"))
	assert.Equal(t, []string{"job"}, e.Keys(""))
}

func TestAnIdleLockerHasNoTraffic(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process(shortTTL)
	for i := range 2000 {
		if lease, err := a.Mutex(strconv.Itoa(i % 7)).Lock(e.within(time.Duration(i%300) * time.Microsecond)); err == nil {
			_ = lease.Unlock(e.ctx)
		}
	}
	time.Sleep(2 * ttl)
	before := commands(t, e.Servers[0])
	time.Sleep(ttl)
	assert.Equal(t, before+1, commands(t, e.Servers[0]), "the count includes the INFO that read it")
	assert.Empty(t, e.Keys(""))
}

func TestLocksWorkWhereKeysCannotShareAScript(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, 1, false)
	e := newEnv(t, cluster.Fleet(t))
	// A plain client does not know of slots, as behind a sharding proxy.
	m := rig.NewLocker(t, rig.Clients(t, cluster.Addrs()...), longTTL).Mutex("job")
	lease := e.lock(m)
	waiter := lockLater(e.ctx, m)
	e.refused(m)
	e.unlock(lease)
	e.unlock(e.acquired(waiter))
	e.awaitNoKeys()
}

func (e contract) WithFenceGivesEachLocalHolderItsOwnNumber() {
	m := e.process(quorlock.WithFence(true)).Mutex("job")
	var last atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			assert.NoError(e, quorlock.Do(e.ctx, m, func(ctx context.Context) error {
				n, err := quorlock.LeaseFrom(ctx, "job").Fence(e.within(0))
				assert.Greater(e, n, last.Swap(n))
				return err
			}))
		})
	}
	callers.Wait()
}

func (e contract) EveryRefusalNamesItsLock() {
	a, b := e.process(quorlock.WithHolder("pod-a")), e.process()
	ctx := quorlock.Share(e.lockEverywhere(a.Mutex("job")).Context(e.ctx))
	e.acquired(lockLater(ctx, a.Mutex("job")))
	_, tried := b.Mutex("job").TryLock(e.ctx)
	_, waited := b.Mutex("job").Lock(e.within(ttl))
	_, inSet := b.MultiMutex([]string{"free", "job"}).TryLock(e.ctx)
	_, nested := a.Mutex("job").TryLock(ctx)
	for _, err := range []error{tried, waited, inSet, nested} {
		var locked *quorlock.LockedError
		require.ErrorAs(e, err, &locked)
		assert.Equal(e, "job", locked.Name)
		assert.ErrorContains(e, err, `"job"`)
		if err != nested { //nolint:errorlint // no node was asked
			assert.Equal(e, "pod-a", locked.Holder)
			assert.ErrorContains(e, err, `held by "pod-a"`)
		}
	}
}

func TestWaitingReadersCauseTheTrafficOfOne(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a, b := e.process(longTTL), e.process(longTTL, noPolling)
	writer := e.lock(a.Mutex("doc"))
	before := commands(t, e.Servers[0])
	var readers sync.WaitGroup
	for range 10_000 {
		readers.Go(func() { assert.NoError(t, quorlock.Do(e.ctx, b.RWMutex("doc").RLocker(), succeed)) })
	}
	e.awaitBlocked(b, 10_000)
	e.unlock(writer)
	readers.Wait()
	assert.Less(t, commands(t, e.Servers[0])-before, 200, "scripts' own commands included")
	e.awaitNoKeys()
}
