//go:build unix

package quorlock_test

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
)

func (e contract) ShutdownLetsHoldersFinishAndHandsTheirLocksOver() {
	a, b := e.process(shortTTL), e.process()
	m := a.Mutex("job")
	lease := e.lock(m)
	ctx := lease.Context(e.ctx)
	waiter := lockLater(e.ctx, m)
	e.awaitWaiters(b, "job", 1)

	done := make(chan error)
	go func() { done <- a.Shutdown(e.ctx) }()
	e.isOnly(receive(e.env, waiter).err, quorlock.ErrClosed)
	for _, other := range []quorlock.Mutex{a.Mutex("other"), a.MultiMutex([]string{"job", "other"}), a.Semaphore("api", 2)} {
		_, err := other.Lock(ctx)
		e.isOnly(err, quorlock.ErrClosed)
	}

	e.staysHeld(lease, b.Mutex("job"), ttl+ttl/4)
	nested := e.lockIn(ctx, m)
	e.fence(nested)
	e.unlock(lease)
	assert.Empty(e, done)
	e.unlock(nested)
	require.NoError(e, receive(e.env, done))
	e.lock(b.Mutex("job"))
	require.NoError(e, a.Shutdown(e.within(0)), "there is nothing left to wait for")
}

func (e contract) AShutdownThatRunsOutOfTimeCloses() {
	a, b := e.process(longTTL), e.process()
	lease := e.lock(a.Mutex("job"))
	require.ErrorIs(e, a.Shutdown(e.within(ttl/10)), context.DeadlineExceeded)
	e.awaitEnd(lease, quorlock.ErrClosed)
	e.refused(b.Mutex("job"))
}

func (e contract) WorkThatCloseInterruptsFailsWithErrClosed() {
	a := e.process()
	err := quorlock.Do(e.ctx, a.Mutex("job"), func(ctx context.Context) error {
		require.NoError(e, a.Close())
		return ctx.Err()
	})
	e.isOnly(err, quorlock.ErrClosed)
	require.ErrorIs(e, err, context.Canceled)
}
