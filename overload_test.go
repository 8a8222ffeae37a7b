//go:build unix

package quorlock_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// capacity lowers a Locker's limits, so that a test can reach them. The benchmarks reach the real ones.
func capacity(change func(*config.Capacity)) quorlock.Option {
	return config.Option("capacity", config.New, func(c *config.Config) error {
		change(&c.Capacity)
		return nil
	})
}

func (e *env) overloaded(m quorlock.Mutex, limit string) {
	e.Helper()
	_, err := m.Lock(e.ctx)
	e.isOnly(err, quorlock.ErrUnavailable)
	require.ErrorContains(e, err, "overloaded")
	require.ErrorContains(e, err, limit)
	require.NoError(e, e.ctx.Err())
}

func TestCallsPastTheLimitAreRefusedAndTheOthersFinish(t *testing.T) {
	e := alone(t)
	a := e.process(capacity(func(c *config.Capacity) { c.Calls = 3 }))
	m := a.Mutex("job")
	var callers sync.WaitGroup
	e.do(e.ctx, m, func(ctx context.Context) {
		for range 3 {
			callers.Go(func() { assert.NoError(t, quorlock.Do(e.ctx, m, succeed)) })
		}
		e.awaitBlocked(a, 3)
		e.overloaded(a.Mutex("other"), "3 calls")
		require.NoError(t, quorlock.Do(ctx, m, succeed), "a holder must be able to finish")
	})
	callers.Wait()
	e.lock(a.Mutex("other"))
}

func TestLeasesPastTheLimitAreRefusedAndTheOthersKept(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Embedded(t, 3))
	// A lease of 9 s is renewed on one node a second.
	a := e.process(quorlock.WithTTL(9*time.Second), capacity(func(c *config.Capacity) { c.Renewals, c.Locks = 4, 8 }))
	var leases []*quorlock.Lease
	for i := range 4 {
		leases = append(leases, e.lock(a.Mutex(strconv.Itoa(i))))
	}
	for _, m := range []quorlock.Mutex{a.Mutex("x"), a.MultiMutex([]string{"x", "y"}), a.Semaphore("api", 2)} {
		e.overloaded(m, "4 renewals a second")
	}
	for _, lease := range leases {
		require.NoError(t, lease.Extend(e.ctx, 0))
		e.unlock(lease)
	}

	for i := range 8 {
		e.lock(a.Mutex(strconv.Itoa(i), fixed))
	}
	e.overloaded(a.Mutex("x", fixed), "8 leases")
}

func TestTimeSpentBehindOtherCallsCostsNeitherValidityNorTimeout(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process(quorlock.WithTTL(3*time.Second), capacity(func(c *config.Capacity) { c.Attempts = 1 }))
	a.Links[0].Delay(30 * time.Millisecond)
	start := time.Now()
	var callers sync.WaitGroup
	for i := range 30 {
		m := a.MultiMutex([]string{strconv.Itoa(i), "with " + strconv.Itoa(i)}[:1+i%2])
		callers.Go(func() {
			if lease, err := m.TryLock(e.ctx); assert.NoError(t, err) {
				assert.Greater(t, time.Until(lease.Until()), 2*time.Second)
			}
		})
	}
	callers.Wait()
	assert.GreaterOrEqual(t, time.Since(start), 30*60*time.Millisecond, "they went one at a time")
}

func TestCallersOfAFrozenServerDoNotTimeOutOneAfterAnother(t *testing.T) {
	e := alone(t)
	a := e.process(capacity(func(c *config.Capacity) { c.Attempts = 1 }))
	a.Links.Set(proxy.Stalled)
	defer a.Links.Set(proxy.Open)
	var callers sync.WaitGroup
	for i := range 200 { // in turn, they would outlast the test's context
		callers.Go(func() {
			_, err := a.Mutex(strconv.Itoa(i)).TryLock(e.ctx)
			var cause *quorlock.NodeError
			assert.ErrorAs(t, err, &cause)
		})
	}
	callers.Wait()
}

func TestCallersThatGiveUpBehindOthersLeaveTheirRoom(t *testing.T) {
	e := alone(t)
	a := e.process(longTTL, quorlock.WithNodeTimeout(time.Minute), capacity(func(c *config.Capacity) { c.Attempts = 1 }))
	a.Links.Set(proxy.Stalled)
	ctx, cancel := context.WithCancel(e.ctx)
	var quitters []<-chan outcome
	for i := range 20 {
		quitters = append(quitters, lockLater(ctx, a.Mutex(strconv.Itoa(i))))
	}
	e.awaitBlocked(a, 19)
	_, err := a.Mutex("job").Lock(e.within(10 * time.Millisecond))
	require.ErrorContains(t, err, "behind the Locker's other calls")
	cancel()
	for _, quitter := range quitters {
		e.isOnly(receive(e, quitter).err, quorlock.ErrUnavailable)
	}
	a.Links.Set(proxy.Open)
	e.lock(a.Mutex("job"))
}
