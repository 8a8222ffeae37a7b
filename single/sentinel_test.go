//go:build unix

package single_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

type monitored struct {
	rig.Story
	master, replica, sentinel *rig.Server
}

func startSentinel(t *testing.T) monitored {
	s := monitored{Story: rig.NewStory(t)}
	s.master, s.replica = replicated(s.Story)
	s.sentinel = rig.Sentinel(s, s.master)
	return s
}

func (s monitored) options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: rig.MasterName, SentinelAddrs: []string{s.sentinel.Addr()}}
}

func (s monitored) locker() *quorlock.Locker {
	return warm(s.Story, newLocker(s.Story, rig.FailoverClient(s, s.options())))
}

// failOver asks until Sentinel finds the replica fit.
func (s monitored) failOver() {
	rig.Eventually(s, "the failover to start", func() bool {
		return s.sentinel.Admin().Do(s.Ctx, "sentinel", "failover", rig.MasterName).Err() == nil
	})
}

func TestAHeldLockAndItsWaiterSurviveTheDeathOfSentinelsMaster(t *testing.T) {
	s := startSentinel(t)
	a, b := s.locker(), s.locker()
	held := s.Lock(a.Mutex("job"))
	fence := s.Fence(held)
	waiter := s.Wait(b, "job")

	killed := time.Now()
	s.master.Kill()
	s.Lock(a.Mutex("new"))
	t.Logf("a new lock was granted %v after the kill", time.Since(killed))
	awaitRenewal(s.Story, held)
	s.Refused(s.locker().Mutex("job"))

	s.Lock(b.Mutex("other"))
	waiter.StopPolling(s.replica)
	require.False(s, waiter.Returned())
	s.Unlock(held)
	assert.Greater(s, s.Fence(waiter.Lease()), fence)
}

// The old master goes on accepting writes for a while after its replica is promoted.
func TestAManualSentinelFailoverAdmitsNoSecondHolder(t *testing.T) {
	s := startSentinel(t)
	a, b := s.locker(), s.locker()
	s.HandOver(a, b, "job", s.master)

	s.failOver()
	var granted []string
	rig.Eventually(s, "a lock on the new master", func() bool {
		promoted := s.replica.Info("role") == "master"
		name := fmt.Sprint("job", len(granted))
		// A longer WAIT would last until the client has switched, and hide the window.
		if _, err := a.Mutex(name, quorlock.WithNodeTimeout(300*time.Millisecond)).TryLock(s.Ctx); err != nil {
			return false
		}
		granted = append(granted, name)
		return promoted && has(s.Story, s.replica, name)
	})

	rival := connect(s.Story, s.replica.Addr())
	for _, name := range granted {
		s.Refused(rival.Mutex(name))
	}
	warm(s.Story, b)
	s.HandOver(a, b, "job", s.replica)
}

func TestASentinelClientThatReadsFromReplicasLocksOnTheMaster(t *testing.T) {
	s := startSentinel(t)
	options := s.options()
	options.RouteRandomly = true
	open := func() *quorlock.Locker {
		return newLocker(s.Story, rig.Closing(s, redis.NewFailoverClusterClient(options)))
	}
	a := open()
	s.UseEverything(a, open(), "job")

	held := s.Lock(a.Mutex("job"))
	s.master.Kill()
	awaitRenewal(s.Story, held)
	assert.ErrorContains(s, s.Fails(open().Mutex("job"), quorlock.ErrUnavailable), "recovering from a failover")
}
