//go:build unix

package quorlock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e contract) LockExcludesUntilUnlock() {
	a, b := e.process(), e.process()
	lease := e.lock(a.Mutex("job"))
	e.refused(b.Mutex("job"))
	e.refused(a.Mutex("job"))
	e.unlock(e.try(b.Mutex("another")))
	e.unlock(lease)
	e.isOnly(lease.Unlock(e.ctx), quorlock.ErrReleased)
	e.awaitEnd(lease, quorlock.ErrReleased)
	e.unlock(e.try(b.Mutex("job")))
	e.awaitNoKeys()
}

func (e contract) FirstUseWorksAtOnce() {
	e.unlock(e.try(e.Process(quorlock.WithPrefix(e.prefix), longTTL).Mutex("job")))
}

func (e contract) GoroutinesSharingAMutexExcludeEachOther() {
	e.busy()
	var s rig.Section
	var callers sync.WaitGroup
	for _, m := range []quorlock.Mutex{e.process().Mutex("job"), e.process().Mutex("job")} {
		for range 25 {
			callers.Go(func() {
				for range 2 {
					assert.NoError(e, quorlock.Do(e.ctx, m, func(context.Context) error { s.Pass(e); return nil }))
				}
			})
		}
	}
	callers.Wait()
	assert.EqualValues(e, 100, s.Entries.Load())
	e.awaitNoKeys()
}

func (e contract) AnyBytesMakeAName() {
	a, b := e.process(), e.process()
	for _, name := range []string{
		"with space", "ünï✓", "\x00\xff\r\n", "'); redis.call('flushall') --", "%s%d", "{tag}x", "a}b", "x{}y", "{",
		"__quorlock__:marker", "__quorlock__:queue:job", strings.Repeat("n", 16<<10),
	} {
		lease := e.lock(a.Mutex(name, quorlock.WithHolder("a b\n%d\x00")))
		waiter := lockLater(e.ctx, b.Mutex(name, quorlock.WithHolder(name[:1]+" 7 \n")))
		e.awaitWaiters(a, name, 1)
		first := e.fence(lease)
		e.unlock(lease)
		lease = e.acquired(waiter)
		assert.Greater(e, e.fence(lease), first)
		e.unlock(lease)
	}
	e.awaitNoKeys()
}

func (e contract) AWaitThatEndsSaysWhy() {
	a, b := e.process(), e.process()
	e.lock(a.Mutex("job"))
	ctx, cancel := context.WithCancel(e.ctx)
	first := lockLater(ctx, b.Mutex("job"))
	e.awaitWaiters(a, "job", 1)

	_, err := b.Mutex("job", quorlock.WithMaxWait(ttl/2)).Lock(e.ctx) // behind the first
	e.isOnly(err, quorlock.ErrLocked)
	require.ErrorIs(e, err, context.DeadlineExceeded)

	cancel()
	err = receive(e.env, first).err
	e.isOnly(err, quorlock.ErrLocked)
	require.ErrorIs(e, err, context.Canceled)

	_, err = b.Mutex("job").Lock(e.within(ttl))
	e.isOnly(err, quorlock.ErrLocked)
	require.ErrorIs(e, err, context.DeadlineExceeded)

	_, err = b.Mutex("job", quorlock.WithMaxWait(0)).Lock(e.ctx)
	e.isOnly(err, quorlock.ErrLocked)

	_, err = b.Mutex("free").Lock(ctx)
	e.isOnly(err, quorlock.ErrUnavailable)
	require.ErrorIs(e, err, context.Canceled)
}

func (e contract) MaxWaitDoesNotBoundTheWork() {
	m := e.process().Mutex("job", quorlock.WithMaxWait(ttl/2))
	require.NoError(e, quorlock.Do(e.ctx, m, func(ctx context.Context) error {
		time.Sleep(ttl/2 + 50*time.Millisecond)
		return ctx.Err()
	}))
}

func (e contract) UnlockWithACancelledContextReleases() {
	a, b := e.process(longTTL), e.process()
	lease := e.lock(a.Mutex("job"))
	require.NoError(e, lease.Unlock(e.within(0)))
	e.try(b.Mutex("job"))
}

func (e contract) ScriptFlushIsSurvived() {
	flush := func() {
		for _, admin := range e.Admins {
			require.NoError(e, admin.ScriptFlush(e.ctx).Err())
		}
	}
	a := e.process()
	flush()
	lease := e.try(a.Mutex("job"))
	flush()
	e.refused(a.Mutex("job"))
	flush()
	require.NoError(e, lease.Extend(e.ctx, 0))
	flush()
	e.unlock(lease)
	e.awaitNoKeys()
}

func (e contract) ChurnLeavesNoKey() {
	e.busy()
	processes := []*rig.Process{e.process(longTTL), e.process(longTTL)}
	var callers sync.WaitGroup
	for seed := range uint64(20) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				ctx, cancel := context.WithTimeout(e.ctx, time.Duration(random.IntN(4000))*time.Microsecond)
				if lease, err := processes[seed%2].Mutex(strconv.Itoa(random.IntN(8))).Lock(ctx); err == nil {
					assert.NoError(e, lease.Unlock(ctx))
				}
				cancel()
			}
		})
	}
	callers.Wait()
	e.awaitNoKeys()
}

func (e contract) DoUnlocksAndReportsWhatHappened() {
	a := e.process()
	m, failure := a.Mutex("job"), errors.New("failure")
	assert.Same(e, failure, quorlock.Do(e.ctx, m, func(context.Context) error { return failure }))
	assert.PanicsWithValue(e, "boom", func() { _ = quorlock.Do(e.ctx, m, func(context.Context) error { panic("boom") }) })
	e.unlock(e.try(m))
	e.awaitGone("job")

	err := quorlock.Do(e.ctx, a.Mutex("job", shortTTL, fixed), func(ctx context.Context) error {
		<-ctx.Done()
		require.ErrorIs(e, context.Cause(ctx), quorlock.ErrLost)
		return failure
	})
	require.ErrorIs(e, err, failure)
	e.isOnly(err, quorlock.ErrLost)
}

func (e contract) CloseEndsWaitsAndLeasesButKeepsKeys() {
	a, b := e.process(longTTL), e.process()
	lease := e.lock(a.Mutex("job"))
	work := lease.Context(e.ctx)
	waiters := []<-chan outcome{lockLater(e.ctx, a.Mutex("job")), lockLater(e.ctx, a.Mutex("job"))}
	e.awaitWaiters(b, "job", 1)

	require.NoError(e, a.Close())
	require.NoError(e, a.Close())
	for _, waiter := range waiters {
		e.isOnly(receive(e.env, waiter).err, quorlock.ErrClosed)
	}
	e.awaitEnd(lease, quorlock.ErrClosed)
	e.isOnly(context.Cause(work), quorlock.ErrClosed)
	_, err := a.Mutex("other").TryLock(e.ctx)
	e.isOnly(err, quorlock.ErrClosed)
	require.NoError(e, a.Clients[0].Ping(e.ctx).Err())

	e.refused(b.Mutex("job"))
	e.unlock(lease)
	e.awaitNoKeys()
}

func (e underFaults) AStoppedServerIsUnavailable() {
	a := e.process()
	a.Links.Set(proxy.Refusing)
	_, err := a.Mutex("job").TryLock(e.ctx)
	e.isOnly(err, quorlock.ErrUnavailable)
	var cause *quorlock.NodeError
	require.ErrorAs(e, err, &cause)
	assert.Contains(e, a.Links.Addrs(), cause.Addr)

	_, err = a.Mutex("job").Lock(e.within(ttl / 3))
	e.isOnly(err, quorlock.ErrUnavailable)
	require.ErrorIs(e, err, context.DeadlineExceeded)
}

func (e underFaults) LockRidesOutAnOutage() {
	a := e.process()
	a.Links.Set(proxy.Refusing)
	waiter := lockLater(e.ctx, a.Mutex("job"))
	time.Sleep(ttl / 3)
	a.Links.Set(proxy.Open)
	e.acquired(waiter)
}

func (e underFaults) AnAcquireWhoseReplyIsDroppedSucceeds() {
	a := e.process()
	for _, link := range a.Links {
		link.DropReplyTo("job")
	}
	e.unlock(e.try(a.Mutex("job")))
	e.awaitNoKeys()
}

func (e underFaults) AReleaseWhoseReplyIsDroppedIsNoLoss() {
	a := e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	for _, link := range a.Links {
		link.DropReplyTo("job")
	}
	e.unlock(lease)
}

func (e underFaults) AFailedReleaseIsRetried() {
	a := e.process(longTTL)
	lease := e.lockEverywhere(a.Mutex("job"))
	a.Links.Set(proxy.Refusing)
	e.isOnly(lease.Unlock(e.ctx), quorlock.ErrUnavailable)
	a.Links.Set(proxy.Open)
	e.awaitGone("job")
}

func (e underFaults) DoHidesAnUnconfirmedRelease() {
	seen := make(chan error, 10)
	a := e.process(quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, event quorlock.Event) {
		if event.Kind == quorlock.EventReleased && event.Name == "job" {
			seen <- event.Err
		}
	})))
	require.NoError(e, quorlock.Do(e.ctx, a.Mutex("job"), func(context.Context) error {
		a.Links.Set(proxy.Refusing)
		return nil
	}))
	e.isOnly(receive(e.env, seen), quorlock.ErrUnavailable)
}

func (e underFaults) CancellingDoesNotWaitForAFrozenServer() {
	a := e.process(longTTL, quorlock.WithNodeTimeout(time.Minute))
	a.Links.Set(proxy.Stalled)
	err := receive(e.env, lockLater(e.within(50*time.Millisecond), a.Mutex("job"))).err
	e.isOnly(err, quorlock.ErrUnavailable)
	require.ErrorIs(e, err, context.DeadlineExceeded)

	// The acquire runs late, and its withdrawal after it.
	a.Links.Set(proxy.Open)
	e.unlock(e.lock(a.Mutex("job")))
	e.awaitNoKeys()
}

func (e underFaults) AFrozenServerTimesOut() {
	a := e.process(longTTL)
	a.Links.Set(proxy.Stalled)
	start := time.Now()
	_, err := a.Mutex("job", quorlock.WithNodeTimeout(100*time.Millisecond)).TryLock(context.Background())
	e.isOnly(err, quorlock.ErrUnavailable)
	assert.Less(e, time.Since(start), 4*time.Second, "go-redis's own timeout is 5 s")
	a.Links.Set(proxy.Open)
}

func (e underFaults) AnAcquireThatArrivesAfterItsWithdrawalIsRemoved() {
	a := e.process(longTTL)
	var deliveries []func()
	for _, link := range a.Links {
		deliveries = append(deliveries, link.HoldOpen())
	}
	// Which nodes time out depends on their connections; whichever do get the acquire last.
	if lease, err := a.Mutex("job", quorlock.WithNodeTimeout(200*time.Millisecond)).TryLock(e.ctx); err == nil {
		_ = lease.Unlock(e.ctx)
	}
	time.Sleep(ttl / 2)
	for _, deliver := range deliveries {
		deliver()
	}
	time.Sleep(50 * time.Millisecond)
	e.awaitGone("job")
}

func (e underFaults) AGrantThatArrivesAfterTheTTLIsNoLease() {
	a := e.process()
	for _, link := range a.Links {
		link.Delay(60 * time.Millisecond)
	}
	_, err := a.Mutex("job", quorlock.WithTTL(100*time.Millisecond), quorlock.WithNodeTimeout(5*time.Second)).TryLock(e.ctx)
	e.isOnly(err, quorlock.ErrUnavailable)
}
