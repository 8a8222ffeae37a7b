//go:build unix

package quorlock_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
)

type jobKey struct{}

func TestALongLeaseKeepsNoContextThatItsHolderHasDropped(t *testing.T) {
	e := alone(t)
	lease := e.lock(e.process().Mutex("job"))
	for name, parent := range map[string]func() (context.Context, func()){
		"never cancelled": func() (context.Context, func()) { return context.Background(), func() {} },
		"the program's":   func() (context.Context, func()) { return e.ctx, func() {} },
		"a request's":     func() (context.Context, func()) { return context.WithCancel(e.ctx) },
	} {
		const jobs = 100
		var freed atomic.Int32
		for range jobs {
			job := new([64]byte)
			runtime.AddCleanup(job, func(int) { freed.Add(1) }, 0)
			ctx, finish := parent()
			require.NoError(t, lease.Context(context.WithValue(ctx, jobKey{}, job)).Err())
			finish()
		}
		e.eventually(name, func() bool {
			runtime.GC()
			return freed.Load() >= jobs-1
		})
	}
	require.NoError(t, lease.Err())
}

func TestContextsOfOneLeaseHaveTheirOwnValuesAndCauses(t *testing.T) {
	e := alone(t)
	lease := e.lock(e.process().Mutex("job"))
	request, fail := context.WithCancelCause(e.ctx)
	var ofRequest, others []context.Context
	for job := range 3 {
		ofRequest = append(ofRequest, lease.Context(context.WithValue(request, jobKey{}, job)))
		child, cancel := context.WithCancel(lease.Context(context.WithValue(context.Background(), jobKey{}, job)))
		defer cancel()
		others = append(others, child)
		assert.Equal(t, job, ofRequest[job].Value(jobKey{}))
		assert.Equal(t, job, child.Value(jobKey{}))
	}
	assert.Nil(t, lease.Context(request).Value(jobKey{}))

	failure := errors.New("failure")
	fail(failure)
	for job := range 3 {
		assert.Same(t, failure, context.Cause(ofRequest[job]))
		require.NoError(t, others[job].Err())
	}
	require.ErrorIs(t, lease.Context(e.within(-time.Second)).Err(), context.DeadlineExceeded)
	require.ErrorIs(t, lease.Context(request).Err(), context.Canceled)

	e.unlock(lease)
	for _, ctx := range append(others, lease.Context(e.ctx)) {
		require.ErrorIs(t, ctx.Err(), context.Canceled)
		e.isOnly(context.Cause(ctx), quorlock.ErrReleased)
	}
}

func TestACancelledCallDoesNotBlameRedis(t *testing.T) {
	e := alone(t)
	a := e.process()
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()
	_, inspectErr := a.Inspect(ctx, "job")
	for _, err := range []error{
		quorlock.Do(ctx, a.Mutex("job"), succeed), quorlock.Do(ctx, a.MultiMutex([]string{"a", "b"}), succeed),
		quorlock.Do(ctx, a.Semaphore("api", 2), succeed), e.lock(a.Mutex("held")).Extend(ctx, 0), inspectErr,
	} {
		require.ErrorIs(t, err, context.Canceled)
		assert.NotContains(t, err.Error(), "Redis")
	}
}
