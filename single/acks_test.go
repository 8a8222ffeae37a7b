//go:build unix

package single_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

func replicated(s rig.Story) (master, replica *rig.Server) {
	master = rig.Start(s)
	return master, master.Replica()
}

func TestAMasterWithoutReplicasIsNeverAskedToWait(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	s.UseEverything(connect(s, server.Addr()), connect(s, server.Addr()), "job")
	assert.Zero(s, calls(server, "wait"))
}

func TestALeaseIsOnTheReplicaBeforeLockReturns(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	a, b := connect(s, master.Addr()), connect(s, master.Addr())
	for i := range 20 {
		name := fmt.Sprint("kept", i)
		s.Lock(a.Mutex(name))
		require.True(s, has(s, replica, name))
	}
	s.UseEverything(a, b, "job")
	s.HandOver(a, b, "job", master)
}

func TestAFrozenReplicaMakesTheLockUnavailableAndLeavesNoKey(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	old := connect(s, master.Addr())
	replica.Freeze()

	for _, locker := range []*quorlock.Locker{old, newLocker(s, master.Admin())} {
		err := s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
		assert.ErrorContains(s, err, "too few replicas acknowledged the write: 0 of 1")
		assert.False(s, has(s, master, "job"))
	}
	replica.Thaw()
	s.Lock(old.Mutex("job"))
}

func TestAReplicaThatJoinsLaterIsWaitedFor(t *testing.T) {
	for name, rights := range map[string]string{"with INFO": "+info", "without INFO": "-info"} {
		t.Run(name, func(t *testing.T) {
			s := rig.NewStory(t)
			master := rig.Start(s)
			locker := warm(s, newLocker(s, login(s, master, "~* +@all "+rights)))
			replica := master.Replica()
			// The Locker never rests, so the replica is never up to date by chance.
			rig.Eventually(s, "the Locker to notice", func() bool {
				before := calls(master, "wait")
				for range 50 {
					warm(s, locker)
				}
				return calls(master, "wait") >= before+50
			})
			replica.Freeze()
			_ = s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
		})
	}
}

func TestZeroAcksIgnoreAFrozenReplica(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	replica.Freeze()
	off := single.WithReplicaAcks(0)
	s.UseEverything(connect(s, master.Addr(), off), connect(s, master.Addr(), off), "job")
	assert.Zero(s, calls(master, "wait"))
}

func TestTwoAcksNeedTwoReplicas(t *testing.T) {
	s := rig.NewStory(t)
	master, _ := replicated(s)
	strict := newLocker(s, master.Admin(), single.WithReplicaAcks(2))
	assert.ErrorContains(s, s.Fails(strict.Mutex("job"), quorlock.ErrUnavailable), "1 of 2")

	second := master.Replica()
	s.Unlock(s.Lock(strict.Mutex("job")))
	second.Freeze()
	_ = s.Fails(strict.Mutex("job"), quorlock.ErrUnavailable)
	s.Lock(connect(s, master.Addr(), quorlock.WithTTL(10*time.Second)).Mutex("job"))
}

func TestRenewalFenceAndResumeNeedAcksButUnlockDoesNot(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	locker := connect(s, master.Addr(), quorlock.WithNodeTimeout(1500*time.Millisecond))
	lease, reader := s.Lock(locker.Mutex("job")), s.Lock(locker.RWMutex("book").RLocker())
	token, err := s.Lock(locker.Mutex("handed on")).Detach()
	require.NoError(s, err)
	until := lease.Until()
	replica.Freeze()

	assert.ErrorIs(s, lease.Extend(s.Ctx, 0), quorlock.ErrUnavailable)
	assert.Equal(s, until, lease.Until())
	assert.ErrorIs(s, reader.Extend(s.Ctx, 0), quorlock.ErrUnavailable)
	_, err = lease.Fence(s.Ctx)
	assert.ErrorIs(s, err, quorlock.ErrUnavailable)
	_, err = locker.Resume(s.Ctx, "handed on", token)
	assert.ErrorIs(s, err, quorlock.ErrUnavailable)
	s.Unlock(lease)
}

// On Redis 8 and Valkey, WAIT on a connection that has written nothing succeeds at once.
func TestAnAcquireSentAgainIsNotFalselyAcknowledged(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	link := rig.Link(s, master.Addr())[0]
	locker := connect(s, link.Addr())
	replica.Freeze()

	link.DropReplyTo("job")
	err := s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
	assert.ErrorContains(s, err, "0 of 1")
}

func TestARenewalThatAddsNoTimeIsNotFalselyAcknowledged(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	link := rig.Link(s, master.Addr())[0]
	lease := s.Lock(connect(s, link.Addr()).Mutex("job"))
	replica.Freeze()

	require.ErrorIs(s, lease.Extend(s.Ctx, time.Hour), quorlock.ErrUnavailable)
	link.DropReplyTo("job")
	assert.ErrorIs(s, lease.Extend(s.Ctx, 30*time.Minute), quorlock.ErrUnavailable, "only the master has the hour")
}

func TestAGrantMessageOnlyWakesAWaiterThatNeedsAcks(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	shortKeys := single.WithQuarantine(time.Hour) // the grant of a long key only wakes anyway
	held := s.Lock(connect(s, master.Addr(), shortKeys).Mutex("job"))
	waiter := s.Wait(connect(s, master.Addr(), shortKeys), "job")
	waiter.StopPolling(master)
	rig.Eventually(s, "the last poll to arrive", func() bool {
		return master.Admin().PTTL(s.Ctx, protocol.Keyspace{}.Queue("job")).Val() > time.Minute
	})

	replica.Freeze()
	s.Unlock(held)
	rig.Eventually(s, "the waiter to give the grant back", func() bool { return !has(s, master, "job") || waiter.Returned() })
	assert.ErrorIs(s, waiter.GiveUp(), quorlock.ErrUnavailable)
}

func TestAcksStayRequiredForAWhileAfterTheLastReplicaLeaves(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	locker := connect(s, master.Addr(), quorlock.WithNodeTimeout(time.Second))
	held := s.Lock(locker.Mutex("held"))

	promoted := time.Now()
	replica.Run("replicaof no one")
	_ = s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
	s.Lock(locker.Mutex("job"))
	assert.GreaterOrEqual(s, time.Since(promoted), 4*time.Second)
	awaitRenewal(s, held)
}

func TestAReplyFromTheOldMasterIsNotExcusedByTheNewOne(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	var target atomic.Pointer[rig.Server]
	target.Store(master)
	client := rig.Closing(s, redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", target.Load().Addr()) },
	}))
	locker := warm(s, newLocker(s, client))
	replica.Run("replicaof no one")

	late := make(chan error, 1)
	go func() {
		_, err := locker.Mutex("job", quorlock.WithNodeTimeout(8*time.Second)).TryLock(s.Ctx)
		late <- err
	}()
	rig.Eventually(s, "the write on the old master", func() bool { return has(s, master, "job") })
	target.Store(replica)
	// Both stay masters, so an attempt can land on one and its withdrawal on the other. Each try needs a new name.
	tries := 0
	rig.Eventually(s, "a lock on the new master", func() bool {
		tries++
		_, err := locker.Mutex(fmt.Sprint("other-", tries), quorlock.WithNodeTimeout(500*time.Millisecond)).TryLock(s.Ctx)
		return err == nil
	})
	assert.ErrorIs(s, <-late, quorlock.ErrUnavailable)
}

func TestLockRidesOutADemotionWhileItWaitsForAcks(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	locker := connect(s, master.Addr(), quorlock.WithTTL(4*time.Second))
	replica.Freeze()
	done := make(chan error, 1)
	go func() {
		_, err := locker.Mutex("job").Lock(s.Ctx)
		done <- err
	}()
	rig.Eventually(s, "WAIT to block", func() bool { return master.Info("blocked_clients") == "1" })

	master.Run("replicaof 127.0.0.1 " + replica.Port())
	replica.Kill()
	master.Run("replicaof no one")
	assert.NoError(s, <-done)
}

func TestAUserWithoutINFOStillWaitsForTheReplica(t *testing.T) {
	s := rig.NewStory(t)
	master, replica := replicated(s)
	locker := newLocker(s, login(s, master, "~* +@all -info"))
	rig.Eventually(s, "the Locker to notice", func() bool {
		before := calls(master, "wait")
		warm(s, warm(s, warm(s, locker)))
		return calls(master, "wait") >= before+3 && before > 0
	})
	replica.Freeze()
	_ = s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
	assert.False(s, has(s, master, "job"))
}

func TestAUserWithoutWAITIsToldAtOnce(t *testing.T) {
	s := rig.NewStory(t)
	master, _ := replicated(s)
	client := login(s, master, "~* +@all -wait")
	err := s.FailsAtOnce(newLocker(s, client).Mutex("job"))
	assert.ErrorContains(s, err, "cannot wait for replicas")
	s.Lock(newLocker(s, client, single.WithReplicaAcks(0)).Mutex("job"))
}

func TestUsersWithAndWithoutINFOAgreeOnTheNumberOfReplicas(t *testing.T) {
	s := rig.NewStory(t)
	master, _ := replicated(s)
	second := master.Replica()
	sighted := connect(s, master.Addr())
	blind := newLocker(s, login(s, master, "~* &* +@all -info"))
	rig.Eventually(s, "a marker that both leave alone", func() bool {
		warm(s, sighted)
		marker := master.Do("get", "__quorlock__:marker")
		warm(s, blind)
		return master.Do("get", "__quorlock__:marker") == marker
	})

	second.Kill()
	_, err := blind.Mutex("job", quorlock.WithNodeTimeout(time.Second)).Lock(s.Ctx)
	assert.NoError(s, err, "a replica that has gone must not be asked for ever")
}
