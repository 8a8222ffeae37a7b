//go:build unix

package interop_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	pools "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// scene is a story on real servers.
type scene struct {
	rig.Story
	*rig.Fleet
}

func onOneAndFiveNodes(t *testing.T, story func(scene)) {
	t.Parallel()
	for _, nodes := range []int{1, 5} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) { story(scene{rig.NewStory(t), rig.Real(t, nodes)}) })
	}
}

// patient leases do not expire within a test.
var patient = []quorlock.Option{quorlock.WithTTL(2 * time.Minute), quorlock.WithNodeTimeout(5 * time.Second)}

func (s scene) locker() *quorlock.Locker {
	locker := rig.NewLocker(s, rig.Clients(s, s.Addrs()...), patient...)
	s.Unlock(s.Lock(locker.Mutex("warm-up")))
	return locker
}

func (s scene) redsync(name string) *redsync.Mutex {
	var nodes []pools.Pool
	for _, client := range rig.Clients(s, s.Addrs()...) {
		nodes = append(nodes, goredis.NewPool(client))
	}
	return redsync.New(nodes...).NewMutex(name,
		redsync.WithExpiry(2*time.Minute), redsync.WithTries(1<<20), redsync.WithRetryDelay(5*time.Millisecond))
}

func (s scene) awaitCopies(name string, n int) {
	s.Helper()
	rig.Eventually(s, fmt.Sprint(n, " copies of the key"), func() bool { return s.Copies(name) == n })
}

// succeeded checks the result of redsync's Unlock or Extend.
func (s scene) succeeded(ok bool, err error) {
	s.Helper()
	assert.True(s, ok, "redsync: %v", err)
}

func (s scene) shutOut(theirs *redsync.Mutex) {
	s.Helper()
	var taken *redsync.ErrTaken
	require.ErrorAs(s, theirs.TryLockContext(s.Ctx), &taken)
}

func TestOurHolderExcludesRedsync(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		ours, theirs := s.Lock(s.locker().Mutex("job")), s.redsync("job")
		s.shutOut(theirs)
		s.Renew(ours)
		s.Unlock(ours)
		require.NoError(s, theirs.LockContext(s.Ctx))
	})
}

func TestARedsyncHolderExcludesUsAndOurWaiterFollowsIt(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		locker, theirs := s.locker(), s.redsync("job")
		require.NoError(s, theirs.LockContext(s.Ctx))
		s.Refused(locker.Mutex("job"))
		s.Refused(locker.RWMutex("job").RLocker())
		waiter := s.Wait(locker, "job")

		status, err := locker.Inspect(s.Ctx, "job")
		require.NoError(s, err)
		assert.True(s, status.Held)
		assert.Empty(s, status.Holder, "redsync's value is its secret")

		s.succeeded(theirs.ExtendContext(s.Ctx))
		require.False(s, waiter.Returned())
		s.succeeded(theirs.UnlockContext(s.Ctx))
		s.Fence(waiter.Lease())
		s.shutOut(theirs)
	})
}

func TestOurReadersExcludeRedsync(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		theirs := s.redsync("book")
		readers := []*quorlock.Lease{s.Lock(s.locker().RWMutex("book").RLocker()), s.Lock(s.locker().RWMutex("book").RLocker())}
		for _, reader := range readers {
			require.Error(s, theirs.TryLockContext(s.Ctx))
			s.Renew(reader)
			s.Unlock(reader)
		}
		require.NoError(s, theirs.LockContext(s.Ctx))
	})
}

func TestAMixedWorkloadHasOneHolderAtATime(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		var section rig.Section
		var callers sync.WaitGroup
		for range 3 {
			ours, theirs := s.locker().Mutex("job"), s.redsync("job")
			callers.Go(func() {
				for range 40 {
					assert.NoError(s, quorlock.Do(s.Ctx, ours, func(context.Context) error {
						section.Pass(s)
						return nil
					}))
					time.Sleep(5 * time.Millisecond) // a queue that never empties would keep redsync out
				}
			})
			callers.Go(func() {
				for range 40 {
					if assert.NoError(s, theirs.LockContext(s.Ctx)) {
						section.Pass(s)
						s.succeeded(theirs.UnlockContext(s.Ctx))
					}
					time.Sleep(5 * time.Millisecond)
				}
			})
		}
		callers.Wait()
		s.awaitCopies("job", 0)
	})
}

func TestAKeyOfAnotherTypeIsHeldAndLeftUntouched(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		locker := s.locker()
		for name, write := range map[string][]any{
			"redisson": {"hset", "redisson", "8743c9c0-0795-4907-87fd-6c719a6b4586:1", 1},
			"sorted":   {"zadd", "sorted", 1, "long expired", 2, "if these were readers"},
		} {
			for _, server := range s.Servers {
				server.Do(write...)
			}
			before := s.Servers[0].Do("dump", name)

			s.Refused(locker.Mutex(name))
			s.Refused(locker.RWMutex(name).RLocker())
			require.ErrorIs(s, s.Wait(locker, name).GiveUp(), quorlock.ErrLocked)
			waiter := s.Wait(locker, name)
			for _, server := range s.Servers {
				assert.Equal(s, before, server.Do("dump", name))
				assert.Equal(s, "-1", server.Do("pttl", name))
			}
			s.Delete(name)
			s.Unlock(waiter.Lease())
		}
	})
}
