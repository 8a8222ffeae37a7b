//go:build unix

package redlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// failOver kills master, and points the given links at its replica.
func failOver(master, replica *rig.Server, links ...*proxy.Proxy) {
	master.Kill()
	for _, link := range links {
		link.Retarget(replica.Addr())
	}
}

// lagging returns a replica of master that misses all writes from now on.
func lagging(master *rig.Server) *rig.Server {
	replica := master.Replica()
	replica.Do("replicaof", "no", "one")
	return replica
}

func TestAFailoverThatLosesTheKeyAdmitsASecondHolderOnASingleNode(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 1)
	a, b := fleet.Process(longTTL, single.WithReplicaAcks(0)), fleet.Process(longTTL)
	replica := lagging(fleet.Servers[0])

	first := lock(t, a.Mutex("job"))
	failOver(fleet.Servers[0], replica, a.Links[0], b.Links[0])

	require.NoError(t, try(t, b.Mutex("job")))
	assert.NoError(t, first.Err(), "both hold the lock")
}

func TestAFailoverThatLosesTheKeyAdmitsNoSecondHolderOnAQuorum(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a, b := fleet.Process(longTTL), fleet.Process(longTTL)
	replica := lagging(fleet.Servers[0])

	first := lock(t, a.Mutex("job"))
	awaitCopies(t, fleet, 3)
	failOver(fleet.Servers[0], replica, a.Links[0], b.Links[0])

	require.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrLocked)
	assert.NoError(t, first.Extend(t.Context(), 0))
}

func TestOneServerUnderTwoAddressesCountsOnce(t *testing.T) {
	t.Parallel()
	for _, db := range []int{0, 1} {
		server, down := rig.Start(t), rig.Link(t, rig.Start(t).Addr())
		down.Set(proxy.Refusing)
		alias := rig.Closing(t, redis.NewClient(&redis.Options{Addr: rig.Link(t, server.Addr())[0].Addr(), DB: db}))
		locker := rig.NewLocker(t, append(rig.Clients(t, server.Addr(), down[0].Addr()), alias))
		_, err := locker.Mutex("job").Lock(patient(t))
		require.ErrorIs(t, err, quorlock.ErrInvalid)
		assert.ErrorContains(t, err, "are the same server")
	}
}

func TestAnyNumberOfNodesWorks(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 2, 4, 7} {
		fleet := rig.Embedded(t, n)
		locker, err := redlock.New(rig.Clients(t, fleet.Addrs()...))
		require.NoError(t, err)
		defer locker.Close()
		require.NoError(t, try(t, locker.Mutex("job")))
		require.ErrorIs(t, try(t, locker.Mutex("job")), quorlock.ErrLocked)
		fleet.Down((n - 1) / 2)
		require.NoError(t, try(t, locker.Mutex("with a minority down")))
		fleet.Nodes[0].Kill()
		require.ErrorIs(t, try(t, locker.Mutex("with half down")), quorlock.ErrUnavailable)
	}
}

func TestFrozenNodesAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 5)
	a := fleet.Process(quorlock.WithTTL(time.Hour), quorlock.WithNodeTimeout(10*time.Minute))
	fleet.Servers[0].Freeze()
	fleet.Servers[3].Freeze()
	lease := lock(t, a.Mutex("job"))
	require.ErrorIs(t, try(t, a.Mutex("job")), quorlock.ErrLocked)
	require.NoError(t, lease.Extend(patient(t), 0))
	_, err := lease.Fence(patient(t))
	require.NoError(t, err)
	require.NoError(t, lease.Unlock(t.Context()))

	// They run the acquire after the Unlock, and then the release.
	fleet.Servers[0].Thaw()
	fleet.Servers[3].Thaw()
	lock(t, a.Mutex("later"))
	rig.Eventually(t, "the thawed nodes to catch up", func() bool { return fleet.Copies("later") == 5 })
	awaitCopies(t, fleet, 0)
}

func TestAWaiterThatReachesOnlyAMinorityBlocksNobody(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 5)
	ctx, stop := context.WithCancel(t.Context())
	var stranded sync.WaitGroup
	a := reaching(fleet, []int{0, 1}, longTTL, quorlock.WithBackoff(quorlock.ConstantBackoff(time.Minute)))
	stranded.Go(func() {
		_, err := a.Mutex("job").Lock(ctx)
		assert.ErrorIs(t, err, quorlock.ErrUnavailable)
	})
	time.Sleep(200 * time.Millisecond)
	lock(t, reaching(fleet, []int{0, 1, 2}).Mutex("job"))
	stop()
	stranded.Wait()
}

func TestTheNextHoldersFenceIsHigherOnAnyMajority(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	const ahead = int64(1) << 52 // a node whose clock once ran far ahead
	fleet.Servers[0].Do("set", "__quorlock__:fence", ahead)
	last := ahead
	for _, nodes := range [][]int{{0, 1}, {1, 2}, {0, 2}} {
		lease := lock(t, reaching(fleet, nodes).Mutex("job"))
		n, err := lease.Fence(t.Context())
		require.NoError(t, errors.Join(err, lease.Unlock(t.Context())))
		assert.Greater(t, n, last)
		last = n
	}
}

// The earliest caller in a split vote keeps trying for the node timeout.
func TestTryLockDoesNotTakeALaterHolderOfTwoNodesForASplit(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 2)
	later := protocol.NewValue(time.Now().Add(time.Hour), 1, "a host whose clock is ahead")
	for _, server := range fleet.Servers {
		server.Do("set", "job", string(later))
	}
	p := fleet.Process(quorlock.WithTTL(time.Hour), quorlock.WithNodeTimeout(time.Minute))
	p.Links[1].Delay(100 * time.Millisecond)

	_, err := p.Mutex("job").TryLock(patient(t))
	assert.ErrorIs(t, err, quorlock.ErrLocked)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}
