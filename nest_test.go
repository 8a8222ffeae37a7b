//go:build unix

package quorlock_test

import (
	"context"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func onAnotherGoroutine[T any](f func() T) T {
	result := make(chan T)
	go func() { result <- f() }()
	return <-result
}

func (e contract) RedisIsReleasedAfterTheLastNestedLeaseInAnyOrder() {
	a, b := e.process(), e.process()
	m := a.Mutex("job")
	for _, order := range [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		var leases [3]*quorlock.Lease
		ctx := e.ctx
		for depth := range leases {
			leases[depth] = e.lockIn(ctx, m)
			ctx = leases[depth].Context(ctx)
			assert.Same(e, leases[depth], quorlock.LeaseFrom(ctx, "job"))
		}
		assert.Equal(e, e.fence(leases[2]), e.fence(leases[0]))
		for _, depth := range order {
			e.refused(b.Mutex("job"))
			e.unlock(leases[depth])
		}
		e.unlock(e.lock(b.Mutex("job")))
	}
}

func (e contract) GoroutinesSharingALeasesContextExcludeEachOther() {
	m := e.process().Mutex("job")
	var s rig.Section
	require.NoError(e, quorlock.Do(e.ctx, m, func(ctx context.Context) error {
		ctx = quorlock.Share(ctx)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				assert.NoError(e, quorlock.Do(ctx, m, func(ctx context.Context) error {
					return quorlock.Do(ctx, m, func(context.Context) error { s.Pass(e); return nil })
				}))
			})
		}
		callers.Wait()
		return nil
	}))
	assert.EqualValues(e, 50, s.Entries.Load())
}

func (e contract) ASiblingWaitsForAllOfTheOthersDescendants() {
	m := e.process().Mutex("job")
	ctx := quorlock.Share(e.lock(m).Context(e.ctx))
	child := e.acquired(lockLater(ctx, m))
	grandchild := e.acquired(lockLater(quorlock.Share(onAnotherGoroutine(func() context.Context { return child.Context(ctx) })), m))
	e.unlock(child)

	short, cancel := context.WithTimeout(ctx, ttl/10)
	defer cancel()
	_, err := m.Lock(short)
	e.isOnly(err, quorlock.ErrLocked)
	require.ErrorIs(e, err, context.DeadlineExceeded)

	_, err = m.TryLock(ctx)
	require.ErrorContains(e, err, "nested")
	sibling := lockLater(ctx, m)
	e.unlock(grandchild)
	e.acquired(sibling)
}

func (e contract) ANestedLeaseKeepsTheOuterTTL() {
	a, b := e.process(), e.process()
	outer := e.lock(a.Mutex("job"))
	inner := e.lockIn(outer.Context(e.ctx), a.Mutex("job", quorlock.WithTTL(ttl/3), fixed))
	e.staysHeld(inner, b.Mutex("job"), ttl)
}

func (e contract) OnlyAHeldLeaseOfTheSameLockerNests() {
	a, b := e.process(), e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	ctx := context.WithoutCancel(lease.Context(e.ctx))

	_, err := b.Mutex("job").TryLock(ctx)
	e.isOnly(err, quorlock.ErrLocked)
	_, err = a.Mutex("job").TryLock(quorlock.WithoutLeases(ctx))
	e.isOnly(err, quorlock.ErrLocked)
	assert.Nil(e, quorlock.LeaseFrom(quorlock.WithoutLeases(ctx), "job"))
	assert.Nil(e, quorlock.LeaseFrom(ctx, "other"))

	e.unlock(lease)
	assert.Nil(e, quorlock.LeaseFrom(ctx, "job"))
	e.lock(b.Mutex("job"))
	_, err = a.Mutex("job").TryLock(ctx)
	e.isOnly(err, quorlock.ErrLocked)
}

func (e contract) ALossReachesEveryNestedLease() {
	m := e.process().Mutex("job")
	outer := e.lockEverywhere(m)
	ctx := outer.Context(e.ctx)
	inner := e.lockIn(ctx, m)
	sibling := lockLater(quorlock.Share(ctx), m)
	e.Delete(e.prefix + "job")
	e.isOnly(inner.Extend(e.ctx, 0), quorlock.ErrLost)
	e.awaitEnd(outer, quorlock.ErrLost)
	e.isOnly(receive(e.env, sibling).err, quorlock.ErrLost)
	_, err := m.Lock(ctx)
	e.isOnly(err, quorlock.ErrLost)
}

// askedContext runs onErr before each answer to Err.
type askedContext struct {
	context.Context
	onErr func()
}

func (c askedContext) Err() error {
	c.onErr()
	return c.Context.Err()
}

func (e contract) ALossDuringANestedCallIsReportedAsALoss() {
	m := e.process().Mutex("job")
	outer := e.lockEverywhere(m)
	lose := sync.OnceFunc(func() {
		e.Delete(e.prefix + "job")
		e.isOnly(outer.Extend(e.ctx, 0), quorlock.ErrLost)
	})
	_, err := m.Lock(askedContext{outer.Context(e.ctx), lose})
	e.isOnly(err, quorlock.ErrLost)
}

func (e underFaults) NestingNeedsNoRedis() {
	a := e.process()
	outer := e.lock(a.Mutex("job"))
	a.Links.Set(proxy.Refusing)
	e.unlock(e.lockIn(outer.Context(e.ctx), a.Mutex("job")))
}
