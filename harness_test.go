//go:build unix

package quorlock_test

import (
	"context"
	"errors"
	"flag"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// ttl is short enough to wait out, and long enough to renew on a busy machine.
const ttl = 900 * time.Millisecond

var (
	shortTTL = quorlock.WithTTL(ttl)
	// With these, nothing happens by expiry or polling within a test's patience.
	longTTL   = quorlock.WithTTL(time.Minute)
	noPolling = quorlock.WithBackoff(quorlock.ConstantBackoff(time.Minute))
	fixed     = quorlock.WithWatchdog(false)
)

func TestMain(m *testing.M) {
	rig.Widen()
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		debug.SetGCPercent(800) // miniredis makes 200 KB of garbage for each script
	}
	// go-redis's own probe for a dead server sleeps past Close.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// env is one test's view of a deployment. Its prefix keeps it apart from other tests on the same nodes.
type env struct {
	*testing.T
	*rig.Fleet
	ctx    context.Context
	prefix string
}

func newEnv(t *testing.T, fleet *rig.Fleet) *env {
	ctx, cancel := context.WithTimeout(context.Background(), 3*rig.Patience)
	t.Cleanup(cancel)
	return &env{T: t, Fleet: fleet, ctx: ctx}
}

// busy waits until no other test keeps the CPU busy, and starts the test's time afresh.
func (e *env) busy() {
	occupy(e.T, busyRoom)
	e.ctx = newEnv(e.T, e.Fleet).ctx
}

// process returns a Locker that has connected and founded the deployment, so that a test's timing is its own.
func (e *env) process(opts ...quorlock.Option) *rig.Process {
	e.Helper()
	p := e.Process(append([]quorlock.Option{quorlock.WithPrefix(e.prefix)}, opts...)...)
	lease := e.lock(p.Mutex("warm-up", quorlock.WithMinHold(0), quorlock.WithMaxHold(0), quorlock.WithMaxWait(rig.Patience)))
	_ = lease.Unlock(e.ctx) // while all tests start at once, its confirmation can be too late for a short TTL
	e.awaitGone("warm-up")
	return p
}

func (e *env) lock(m quorlock.Mutex) *quorlock.Lease {
	e.Helper()
	return e.lockIn(e.ctx, m)
}

func (e *env) lockIn(ctx context.Context, m quorlock.Mutex) *quorlock.Lease {
	e.Helper()
	lease, err := m.Lock(ctx)
	require.NoError(e, err)
	return lease
}

// lockEverywhere also waits for the nodes that were not needed for the majority.
func (e *env) lockEverywhere(m quorlock.Mutex) *quorlock.Lease {
	e.Helper()
	lease := e.lock(m)
	e.eventually("the key on every node", func() bool {
		return e.Copies(e.prefix+m.Name()) == len(e.Admins) || lease.Extend(e.ctx, 0) != nil
	})
	require.NoError(e, lease.Err())
	return lease
}

func (e *env) try(m quorlock.Mutex) *quorlock.Lease {
	e.Helper()
	lease, err := m.TryLock(e.ctx)
	require.NoError(e, err)
	return lease
}

func (e *env) unlock(lease *quorlock.Lease) {
	e.Helper()
	require.NoError(e, lease.Unlock(e.ctx))
}

func (e *env) refused(m quorlock.Mutex) {
	e.Helper()
	_, err := m.TryLock(e.ctx)
	e.isOnly(err, quorlock.ErrLocked)
}

func (e *env) fence(lease *quorlock.Lease) int64 {
	e.Helper()
	n, err := lease.Fence(e.ctx)
	require.NoError(e, err)
	return n
}

// isOnly checks that err matches want and no other error of the package.
func (e *env) isOnly(err, want error) {
	e.Helper()
	require.ErrorIs(e, err, want)
	for _, other := range []error{
		quorlock.ErrLocked, quorlock.ErrUnavailable, quorlock.ErrLost, quorlock.ErrReleased, quorlock.ErrClosed, quorlock.ErrInvalid,
	} {
		if !errors.Is(other, want) {
			require.NotErrorIs(e, err, other)
		}
	}
}

func (e *env) eventually(what string, condition func() bool) {
	e.Helper()
	rig.Eventually(e, what, condition)
}

func (e *env) awaitGone(name string) {
	e.Helper()
	e.eventually("the key to go", func() bool { return e.Copies(e.prefix+name) == 0 })
}

func (e *env) awaitNoKeys() {
	e.Helper()
	e.eventually("all keys to go", func() bool { return len(e.Keys(e.prefix)) == 0 })
}

func (e *env) awaitWaiters(p *rig.Process, name string, n int) {
	e.Helper()
	e.eventually("the queue", func() bool {
		status, err := p.Inspect(e.ctx, name)
		return err == nil && status.Waiters == n
	})
}

func (e *env) awaitEnd(lease *quorlock.Lease, want error) {
	e.Helper()
	receive(e, lease.Done())
	e.isOnly(lease.Err(), want)
}

// within returns a context that ends after d.
func (e *env) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(e.ctx, d)
	e.Cleanup(cancel)
	return ctx
}

// staysHeld checks for d that lease is valid and that rival cannot have the lock.
func (e *env) staysHeld(lease *quorlock.Lease, rival quorlock.Mutex, d time.Duration) {
	e.Helper()
	_, err := rival.Lock(e.within(d))
	require.ErrorIs(e, err, context.DeadlineExceeded)
	require.NoError(e, lease.Err())
}

type outcome struct {
	lease *quorlock.Lease
	err   error
}

// lockLater calls Lock in the background.
func lockLater(ctx context.Context, m quorlock.Mutex) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		lease, err := m.Lock(ctx)
		done <- outcome{lease, err}
	}()
	return done
}

func (e *env) acquired(done <-chan outcome) *quorlock.Lease {
	e.Helper()
	o := receive(e, done)
	require.NoError(e, o.err)
	return o.lease
}

func receive[T any](e *env, c <-chan T) (value T) {
	e.Helper()
	select {
	case value = <-c:
	case <-time.After(rig.Patience):
		require.FailNow(e, "nothing was received")
	}
	return value
}
