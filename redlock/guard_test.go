//go:build unix

package redlock_test

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/proxy"
	"github.com/quorlock/quorlock/internal/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const marker = "__quorlock__:marker"

var longTTL = quorlock.WithTTL(time.Minute)

func TestMain(m *testing.M) {
	rig.Widen()
	m.Run()
}

// founded returns n real servers that have been used once.
func founded(t *testing.T, n int) *rig.Fleet {
	fleet := rig.Real(t, n)
	require.NoError(t, lock(t, fleet.Process().Mutex("first")).Unlock(t.Context()))
	return fleet
}

// reaching returns a process that can reach only the given nodes.
func reaching(fleet *rig.Fleet, nodes []int, opts ...quorlock.Option) *rig.Process {
	p := fleet.Process(opts...)
	p.Links.Set(proxy.Refusing)
	for _, i := range nodes {
		p.Links[i].Set(proxy.Open)
	}
	return p
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

func lock(t *testing.T, m quorlock.Mutex) *quorlock.Lease {
	t.Helper()
	lease, err := m.Lock(patient(t))
	require.NoError(t, err)
	return lease
}

func try(t *testing.T, m quorlock.Mutex) error {
	_, err := m.TryLock(t.Context())
	return err
}

func awaitCopies(t *testing.T, fleet *rig.Fleet, n int) {
	t.Helper()
	rig.Eventually(t, strconv.Itoa(n)+" copies of the key", func() bool { return fleet.Copies("job") == n })
}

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

func TestANodeOfABareMajorityThatForgetsAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*rig.Server){
		"restart empty":           (*rig.Server).Restart,
		"restart from a snapshot": (*rig.Server).Restore,
		"flush":                   (*rig.Server).Flush,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := founded(t, 5)
			fleet.Servers[2].Snapshot()
			held := lock(t, reaching(fleet, []int{0, 1, 2}, longTTL).Mutex("job"))
			forget(fleet.Servers[2])

			b := reaching(fleet, []int{2, 3, 4}, longTTL)
			var err error
			rig.Eventually(t, "an error that names the node", func() bool {
				err = try(t, b.Mutex("job"))
				require.ErrorIs(t, err, quorlock.ErrUnavailable)
				return regexp.MustCompile(b.Links[2].Addr() + `: recovering .* for another \d`).MatchString(err.Error())
			})
			require.NoError(t, held.Err())

			textbook := reaching(fleet, []int{2, 3, 4}, redlock.WithQuarantine(0))
			lock(t, textbook.Mutex("job"))
			assert.NoError(t, held.Err(), "without the guard, both hold the lock")
		})
	}
}

func TestARecoveredNodeVotesAgainAfterTheQuarantine(t *testing.T) {
	t.Parallel()
	const quarantine = 1500 * time.Millisecond
	fleet := founded(t, 3)
	restarted := time.Now()
	fleet.Servers[0].Restart()
	a := reaching(fleet, []int{0, 1}, quorlock.WithTTL(900*time.Millisecond), redlock.WithQuarantine(quarantine))
	lock(t, a.Mutex("job"))
	assert.Greater(t, time.Since(restarted), quarantine)
	assert.ErrorIs(t, try(t, a.Mutex("long", longTTL)), quorlock.ErrUnavailable, "a longer TTL needs a longer quarantine")
}

func TestAHoldSurvivesARollingRestartOfEveryNode(t *testing.T) {
	t.Parallel()
	const ttl = 1500 * time.Millisecond
	fleet := founded(t, 3)
	held := lock(t, fleet.Process(quorlock.WithTTL(ttl)).Mutex("job"))
	awaitCopies(t, fleet, 3)
	ctx, stop := context.WithCancel(t.Context())
	var rival sync.WaitGroup
	b := fleet.Process(quorlock.WithTTL(ttl))
	rival.Go(func() {
		_, err := b.Mutex("job").Lock(ctx)
		assert.ErrorIs(t, err, context.Canceled)
	})
	for _, server := range fleet.Servers {
		server.Restart()
		time.Sleep(ttl + ttl/2)
		require.NoError(t, held.Err())
	}
	stop()
	rival.Wait()
	assert.NoError(t, held.Extend(t.Context(), 0))
}

func TestARunningLockerIsNotFooledWhenEveryNodeRestartsAtOnce(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a, b := fleet.Process(longTTL), fleet.Process(longTTL)
	lock(t, a.Mutex("job"))
	rig.Eventually(t, "B to hear every node", func() bool {
		lease := lock(t, b.Mutex("other"))
		defer func() { _ = lease.Unlock(t.Context()) }()
		time.Sleep(100 * time.Millisecond)
		return fleet.Copies("other") == 3
	})
	for _, server := range fleet.Servers {
		server.Restart()
	}
	require.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrUnavailable)

	lock(t, fleet.Process().Mutex("a newcomer founds the nodes"))
	require.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrUnavailable)
}

func TestFirstUseWaitsForTheNodeThatRemembers(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	lock(t, fleet.Process(longTTL).Mutex("job"))
	awaitCopies(t, fleet, 3)
	fleet.Servers[0].Flush()
	fleet.Servers[1].Flush()
	b := fleet.Process(longTTL, quorlock.WithNodeTimeout(10*time.Second))
	b.Links[2].Delay(50 * time.Millisecond)
	assert.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrLocked)
}

func TestManyCallersCanShareAFirstUseWithAMinorityDown(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 5).Down(2)
	var callers sync.WaitGroup
	for i := range 16 {
		p := fleet.Process(longTTL)
		callers.Go(func() {
			assert.NoError(t, quorlock.Do(patient(t), p.Mutex(strconv.Itoa(i%4)), func(context.Context) error { return nil }))
		})
	}
	callers.Wait()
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

func TestRenewalFenceAndResumeNeedTrustedNodes(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a := reaching(fleet, []int{0, 1}, longTTL, quorlock.WithNodeTimeout(500*time.Millisecond))
	lease := lock(t, a.Mutex("job"))
	for _, server := range fleet.Servers[:2] {
		server.Do("del", marker) // as after a restart from a snapshot that has the key
	}
	b := reaching(fleet, []int{0, 1}, longTTL, quorlock.WithNodeTimeout(500*time.Millisecond))

	require.ErrorIs(t, lease.Extend(t.Context(), 0), quorlock.ErrUnavailable)
	_, err := lease.Fence(t.Context())
	require.ErrorIs(t, err, quorlock.ErrUnavailable)
	token, err := lease.Detach()
	require.NoError(t, err)
	_, err = b.Resume(t.Context(), "job", token) // to B, the nodes look like a new deployment
	require.ErrorIs(t, err, quorlock.ErrUnavailable)
}

func TestTheMarkerIsReadAfterTheWrite(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	lock(t, reaching(fleet, []int{0, 1}, longTTL).Mutex("job"))
	b := reaching(fleet, []int{1, 2}, longTTL)
	// Were the marker read first, it would vouch for a SET that only the flush let through.
	b.Clients[1].AddHook(rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		if len(batch) != 2 || batch[0].Name() != "set" && batch[1].Name() != "set" {
			return send(batch)
		}
		_ = send(batch[:1])
		fleet.Admins[1].FlushAll(t.Context())
		return send(batch[1:])
	}))
	assert.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrUnavailable)
}
