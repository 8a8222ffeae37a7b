//go:build unix

package quorlock_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

func (e contract) ValidityIsTheTTLLessDrift() {
	m := e.process().Mutex("job", quorlock.WithDriftFactor(0.05))
	before := time.Now()
	lease := e.lock(m)
	const validity = 10*time.Second - 500*time.Millisecond - 2*time.Millisecond
	assert.WithinRange(e, lease.Until(), before.Add(validity), time.Now().Add(validity))
}

func (e contract) TheWatchdogOutlivesTheLocksContext() {
	a, b := e.process(shortTTL), e.process(shortTTL)
	ctx, cancel := context.WithCancel(e.ctx)
	lease := e.lockIn(ctx, a.Mutex("job"))
	cancel()
	e.staysHeld(lease, b.Mutex("job"), 2*ttl)
	e.unlock(lease)
}

func (e contract) AnExpiredHolderCannotTouchTheNext() {
	m := e.process(shortTTL).Mutex("job", fixed)
	expired := e.lock(m)
	next := e.lock(m)
	e.isOnly(expired.Err(), quorlock.ErrLost)
	e.isOnly(expired.Extend(e.ctx, 0), quorlock.ErrLost)
	e.isOnly(expired.Unlock(e.ctx), quorlock.ErrLost)
	e.refused(m)
	e.unlock(next)
}

func (e contract) ARemovedKeyIsNotRevived() {
	a, b := e.process(), e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	e.Delete(e.prefix + "job")
	e.unlock(e.lock(b.Mutex("job")))
	e.isOnly(lease.Extend(e.ctx, 0), quorlock.ErrLost)
	e.awaitEnd(lease, quorlock.ErrLost)
	e.awaitNoKeys()
}

func (e contract) UnlockNeverRemovesAnotherHoldersKey() {
	a, b := e.process(), e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	e.Delete(e.prefix + "job")
	next := e.lock(b.Mutex("job"))
	e.isOnly(lease.Unlock(e.ctx), quorlock.ErrLost)
	require.NoError(e, next.Extend(e.ctx, 0))
}

func (e contract) AHolderLearnsOfRemovalAtItsNextRenewal() {
	lease := e.lockEverywhere(e.process().Mutex("job", quorlock.WithTTL(3*time.Second)))
	e.Delete(e.prefix + "job")
	e.awaitEnd(lease, quorlock.ErrLost)
	assert.ErrorContains(e, lease.Err(), "key is gone", "not by running out")
}

func (e contract) ExtendLengthensAndNeverShortens() {
	a, b := e.process(longTTL), e.process()
	lease := e.lock(a.Mutex("job", shortTTL, fixed, quorlock.WithNodeTimeout(5*time.Second)))
	require.NoError(e, lease.Extend(e.ctx, 30*time.Second))
	until := lease.Until()
	assert.Greater(e, time.Until(until), 20*time.Second)

	require.NoError(e, lease.Extend(e.ctx, 0))
	assert.True(e, lease.Until().After(until), "0 keeps the new TTL")
	until = lease.Until()

	require.NoError(e, lease.Extend(e.ctx, ttl))
	assert.Equal(e, until, lease.Until())
	status, err := b.Inspect(e.ctx, "job")
	require.NoError(e, err)
	assert.Greater(e, status.TTL, 20*time.Second)

	e.isOnly(lease.Extend(e.ctx, -1), quorlock.ErrInvalid)
	e.isOnly(lease.Extend(e.ctx, time.Millisecond), quorlock.ErrInvalid)
	require.NoError(e, lease.Extend(e.ctx, time.Hour), "above the quarantine too")
}

func (e contract) MaxHoldEndsARenewedLease() {
	a, b := e.process(), e.process()
	for _, length := range []quorlock.Option{shortTTL, longTTL} {
		before := time.Now()
		lease := e.lock(a.Mutex("job", length, quorlock.WithMaxHold(ttl+ttl/2)))
		limit := time.Now().Add(ttl + ttl/2)
		assert.False(e, lease.Until().After(limit))
		next := e.acquired(lockLater(e.ctx, b.Mutex("job")))
		e.isOnly(lease.Err(), quorlock.ErrLost)
		assert.WithinRange(e, lease.Until(), before.Add(ttl+ttl/2), limit)
		e.unlock(next)
	}
}

func (e contract) MinHoldOutlastsUnlockAndCrash() {
	b := e.process()
	for _, crash := range []bool{false, true} {
		a := e.process(shortTTL, quorlock.WithMinHold(2*ttl))
		before := time.Now()
		if lease := e.lock(a.Mutex("job")); crash {
			require.NoError(e, a.Close())
		} else {
			e.unlock(lease)
		}
		e.unlock(e.lock(b.Mutex("job")))
		assert.GreaterOrEqual(e, time.Since(before), 2*ttl)
	}
}

func (e contract) MinHoldDoesNotKeepTheWholeTTL() {
	a := e.process(longTTL)
	e.unlock(e.lock(a.Mutex("job", quorlock.WithMinHold(ttl/3))))
	e.acquired(lockLater(e.ctx, a.Mutex("job")))
}

func (e contract) FencesRise() {
	a, b := e.process(), e.process()
	var last int64
	for i := range 6 {
		lease := e.lock([]quorlock.Mutex{a.Mutex("job"), b.Mutex("job")}[i%2])
		n := e.fence(lease)
		assert.Greater(e, n, last)
		assert.Less(e, n, int64(1)<<53)
		assert.Equal(e, n, e.fence(lease))
		last = n
		e.unlock(lease)
		_, err := lease.Fence(e.ctx)
		e.isOnly(err, quorlock.ErrReleased)
	}
}

func (e contract) ARemovedKeyGivesNoFence() {
	lease := e.lockEverywhere(e.process().Mutex("job"))
	e.Delete(e.prefix + "job")
	_, err := lease.Fence(e.ctx)
	e.isOnly(err, quorlock.ErrLost)
}

func (e underFaults) ACutAcrossOneRenewalLosesNothing() {
	const long = 2 * ttl
	a, b := e.process(quorlock.WithTTL(long)), e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	a.Links.Set(proxy.Blackhole)
	time.Sleep(long/3 + long/12)
	a.Links.Set(proxy.Open)
	e.staysHeld(lease, b.Mutex("job"), 3*long)
}

func (e underFaults) ACutOffHolderStopsBeforeTheNextStarts() {
	a, b := e.process(shortTTL), e.process(shortTTL)
	lease := e.lock(a.Mutex("job"))
	work := lease.Context(e.ctx)
	a.Links.Set(proxy.Blackhole)
	e.lock(b.Mutex("job"))
	require.Error(e, work.Err())
	e.isOnly(context.Cause(work), quorlock.ErrLost)
}

func (e underFaults) ARenewalThatWinsTooLateDoesNotCount() {
	a := e.process(quorlock.WithNodeTimeout(10 * time.Second))
	// The key outlasts the validity by far, so the late renewal finds it.
	lease := e.lock(a.Mutex("job", shortTTL, fixed, quorlock.WithMinHold(10*time.Second)))
	a.Links.Set(proxy.Stalled)
	time.AfterFunc(ttl, func() { a.Links.Set(proxy.Open) })
	e.isOnly(lease.Extend(e.ctx, 5*time.Second), quorlock.ErrLost)
}

func (e contract) AbortVoidsMinHold() {
	a, b := e.process(quorlock.WithMinHold(5*time.Second)), e.process()
	for _, m := range []quorlock.Mutex{a.Mutex("job"), a.RWMutex("job").RLocker(), a.MultiMutex([]string{"job", "other"})} {
		lease := e.lock(m)
		assert.Equal(e, m.Name(), lease.Name())
		require.NoError(e, lease.Abort(e.ctx))
		e.isOnly(lease.Abort(e.ctx), quorlock.ErrReleased)
		e.unlock(e.try(b.Mutex("job")))
	}

	e.do(e.ctx, a.Mutex("job"), func(ctx context.Context) { require.NoError(e, quorlock.LeaseFrom(ctx, "job").Abort(ctx)) })
	e.do(e.within(2*time.Second), a.Mutex("job"), func(ctx context.Context) {
		require.NoError(e, e.lockIn(ctx, a.Mutex("job")).Abort(ctx))
	})
	e.refused(b.Mutex("job")) // a nested lease cannot change the outer one's terms
}

func (e underFaults) WithFenceLeavesNothingForFenceToAsk() {
	a := e.process(quorlock.WithFence(true))
	var last int64
	for _, m := range []quorlock.Mutex{a.Mutex("job"), a.MultiMutex([]string{"job", "other"}), a.AnyMutex([]string{"job"})} {
		lease := e.lock(m)
		number, err := lease.Fence(e.within(0)) // any round trip would fail
		require.NoError(e, err)
		assert.Greater(e, number, last)
		last = number
		e.unlock(lease)
	}
	e.unlock(e.lock(a.RWMutex("job").RLocker()))
}
