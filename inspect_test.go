//go:build unix

package quorlock_test

import (
	"errors"
	"iter"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

func (e contract) InspectSaysWhoHoldsAndChangesNothing() {
	observer := e.Process(quorlock.WithPrefix(e.prefix))
	inspect := func() quorlock.Status {
		status, err := observer.Inspect(e.ctx, "job")
		require.NoError(e, err)
		return status
	}
	assert.Equal(e, quorlock.Status{Name: "job"}, inspect())
	if e.Cluster == nil {
		assert.Zero(e, e.Admins[0].DBSize(e.ctx).Val(), "not even a marker")
	}

	a, before := e.process(longTTL), time.Now()
	lease := e.lockEverywhere(a.Mutex("job", quorlock.WithHolder("billing: 7")))
	status := inspect()
	assert.InDelta(e, time.Minute, status.TTL, float64(20*time.Second))
	assert.Equal(e, quorlock.Status{Held: true, Holder: "billing: 7", TTL: status.TTL, Name: "job", ID: status.ID, Since: status.Since}, status)
	assert.NotEmpty(e, status.ID)
	assert.WithinRange(e, status.Since, before.Add(-time.Millisecond), time.Now())
	e.unlock(lease)

	e.lock(a.RWMutex("job").RLocker())
	e.lock(a.RWMutex("job").RLocker())
	e.eventually("two readers", func() bool { return inspect().Held && inspect().Readers == 2 })
}

func (e contract) ForceUnlockWakesTheNextWaiter() {
	a, b, operator := e.process(longTTL), e.process(longTTL), e.process()
	require.NoError(e, operator.ForceUnlock(e.ctx, "job"), "a free lock is no error")
	for _, m := range []quorlock.Mutex{a.Mutex("job"), a.RWMutex("job").RLocker()} {
		old := e.lockEverywhere(m)
		waiter := lockLater(e.ctx, b.Mutex("job", noPolling))
		e.awaitWaiters(operator, "job", 1)
		require.NoError(e, operator.ForceUnlock(e.ctx, "job"))
		next := e.acquired(waiter)
		e.isOnly(old.Extend(e.ctx, 0), quorlock.ErrLost)
		e.unlock(next)
	}
}

func (e contract) AnotherProgramsKeyIsAHeldLock() {
	a := e.process()
	for _, admin := range e.Admins {
		require.NoError(e, admin.Set(e.ctx, e.prefix+"job", "their secret", 0).Err())
	}
	e.refused(a.Mutex("job"))
	status, err := a.Inspect(e.ctx, "job")
	require.NoError(e, err)
	assert.True(e, status.Held)
	assert.Empty(e, status.Holder)
	assert.Negative(e, status.TTL)
	require.NoError(e, a.ForceUnlock(e.ctx, "job"))
	e.try(a.Mutex("job"))
}

func (e contract) WatchYieldsEachChangeOfHolder() {
	a := e.process(longTTL, fixed)
	next, stop := iter.Pull2(e.process().Watch(e.ctx, "job"))
	defer stop()
	sees := func(held bool, holder string) {
		status, err, ok := next()
		require.True(e, ok)
		require.NoError(e, err)
		assert.Equal(e, held, status.Held)
		assert.Equal(e, holder, status.Holder)
	}
	sees(false, "")
	lease := e.lockEverywhere(a.Mutex("job", quorlock.WithHolder("one")))
	sees(true, "one")
	time.AfterFunc(ttl/3, func() { _ = lease.Unlock(e.ctx) }) // polls that find only less time left yield nothing
	sees(false, "")
	e.lockEverywhere(a.Mutex("job", quorlock.WithHolder("two")))
	sees(true, "two")
	for _, admin := range e.Admins { // the next acquisition, with no moment between at which the name is free
		value := admin.Get(e.ctx, e.prefix+"job").Val()
		require.NoError(e, admin.Set(e.ctx, e.prefix+"job", value[:18]+"AAAAAAAAAAAAAAAA"+value[34:], time.Minute).Err())
	}
	for status, _, _ := next(); status.Holder != "two"; status, _, _ = next() {
		require.NoError(e, e.ctx.Err())
	}
}

func (e underFaults) WatchGoesOnAfterAnOutageAndEndsWithItsLocker() {
	a := e.process()
	var results []error
	for _, err := range a.Watch(e.ctx, "job") {
		switch results = append(results, err); len(results) {
		case 1:
			a.Links.Set(proxy.Refusing)
		case 2:
			time.AfterFunc(ttl/3, func() { a.Links.Set(proxy.Open) })
		case 3:
			require.NoError(e, a.Close())
		}
	}
	require.Len(e, results, 4)
	require.NoError(e, errors.Join(results[0], results[2]))
	e.isOnly(results[1], quorlock.ErrUnavailable)
	e.isOnly(results[3], quorlock.ErrClosed)
	for range e.process().Watch(e.within(0), "job") {
		e.Error("a watch outlived its context")
	}
}
