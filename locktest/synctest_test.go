package locktest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

// inBubbles runs a test in fake time on one node and on three, twice each: a second bubble finds what the first left in
// the process.
func inBubbles(t *testing.T, test func(t *testing.T, cluster *locktest.Cluster)) {
	for _, nodes := range []int{1, 3, 1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, locktest.NewCluster(t, nodes)) })
		})
	}
}

func locker(t *testing.T, c *locktest.Cluster) *quorlock.Locker {
	t.Helper()
	l, err := c.Locker()
	require.NoError(t, err)
	return l
}

func try(t *testing.T, c *locktest.Cluster, name string) error {
	_, err := locker(t, c).Mutex(name).TryLock(t.Context())
	return err
}

func eachNode(c *locktest.Cluster, fault func(*locktest.Node)) {
	for _, node := range c.Nodes {
		fault(node)
	}
}

func TestAMinHoldOfADayPassesInFakeTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		lease, err := locker(t, cluster).Mutex("job", quorlock.WithMinHold(24*time.Hour)).TryLock(t.Context())
		require.NoError(t, err)
		require.NoError(t, lease.Unlock(t.Context()))
		time.Sleep(24*time.Hour - time.Second)
		assert.Equal(t, []string{"job"}, cluster.Held())
		require.ErrorIs(t, try(t, cluster, "job"), quorlock.ErrLocked)
		time.Sleep(10 * time.Minute) // more than the allowance for drift
		assert.Empty(t, cluster.Held())
		assert.NoError(t, try(t, cluster, "job"))
	})
}

func TestALeaseIsRenewedAndHandedOverInFakeTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		lease, start := lock(t, cluster), time.Now()
		time.AfterFunc(15*time.Second, func() { assert.NoError(t, lease.Unlock(context.Background())) })
		lock(t, cluster)
		assert.Equal(t, 15*time.Second, time.Since(start))
	})
}

func TestEachFaultLosesALeaseInFakeTime(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, *locktest.Cluster){
		"Stop": func(_ *testing.T, c *locktest.Cluster) { eachNode(c, (*locktest.Node).Stop) },
		"Cut":  func(_ *testing.T, c *locktest.Cluster) { eachNode(c, (*locktest.Node).Cut) },
		"Lose": func(t *testing.T, c *locktest.Cluster) { require.NoError(t, c.Lose("job")) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
				lease := lock(t, cluster)
				synctest.Wait()
				fault(t, cluster)
				time.Sleep(10 * time.Second)
				require.ErrorIs(t, lease.Err(), quorlock.ErrLost)
				eachNode(cluster, (*locktest.Node).Heal)
				lock(t, cluster)
				fault(t, cluster) // the bubble must also end with the fault in place
			})
		})
	}
}

func TestALeaseOutlivesAShortFaultInFakeTime(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		lease := lock(t, cluster)
		for _, fault := range []func(*locktest.Node){(*locktest.Node).Stop, (*locktest.Node).Cut} {
			eachNode(cluster, fault)
			assert.ErrorIs(t, try(t, cluster, "other"), quorlock.ErrUnavailable)
			time.Sleep(2 * time.Second)
			eachNode(cluster, (*locktest.Node).Heal)
			time.Sleep(30 * time.Second)
			require.NoError(t, lease.Err())
		}
	})
}

func TestAHolderOutlivesARestartAndNewLocksWaitForTheQuarantine(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		lease, rival := lock(t, cluster), locker(t, cluster)
		_, err := rival.Mutex("job").TryLock(t.Context())
		require.ErrorIs(t, err, quorlock.ErrLocked)
		synctest.Wait()
		for _, node := range cluster.Nodes {
			require.NoError(t, node.Restart())
		}
		assert.Empty(t, cluster.Held())
		_, err = rival.Mutex("job").TryLock(t.Context())
		require.ErrorIs(t, err, quorlock.ErrUnavailable)

		time.Sleep(15 * time.Second)
		require.NoError(t, lease.Err())
		assert.Equal(t, []string{"job"}, cluster.Held())
		_, err = rival.Mutex("other").TryLock(t.Context())
		assert.NoError(t, err)
	})
}

func TestLoseEndsALongLeaseAndHeldShowsASemaphore(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		lease := lock(t, cluster, quorlock.WithTTL(time.Hour))
		synctest.Wait()
		require.NoError(t, cluster.Lose("job"))
		require.ErrorIs(t, lease.Extend(t.Context(), 0), quorlock.ErrLost)

		_, err := locker(t, cluster).Semaphore("pool", 2).Lock(t.Context())
		require.NoError(t, err)
		synctest.Wait()
		assert.Regexp(t, `^\[pool#[01]]$`, fmt.Sprint(cluster.Held()))
	})
}

func TestClientsWorkInABubbleWithLargePipelinesAndManyCallers(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		client, large := cluster.Clients()[0], strings.Repeat("v", 10_000)
		_, err := client.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
			for range 20 {
				pipe.Echo(t.Context(), large)
			}
			return nil
		})
		require.NoError(t, err)

		cluster.Nodes[0].Cut()
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { assert.NoError(t, client.Incr(t.Context(), "n").Err()) })
		}
		time.Sleep(time.Second)
		cluster.Nodes[0].Heal()
		callers.Wait()
		assert.Equal(t, "50", client.Get(t.Context(), "n").Val())
	})
}

func TestHeldShowsLocksAndNothingElse(t *testing.T) {
	inBubbles(t, func(t *testing.T, cluster *locktest.Cluster) {
		l := locker(t, cluster)
		for _, client := range cluster.Clients() {
			require.NoError(t, client.Set(t.Context(), "data", "v", 0).Err())
			require.NoError(t, client.ZAdd(t.Context(), "scores", redis.Z{Member: "m"}).Err())
		}
		var leases []*quorlock.Lease
		for _, m := range []quorlock.Mutex{l.Mutex("write"), l.RWMutex("read").RLocker(), l.MultiMutex([]string{"b", "a"})} {
			lease, err := m.Lock(t.Context())
			require.NoError(t, err)
			leases = append(leases, lease)
		}
		_, err := leases[0].Fence(t.Context())
		require.NoError(t, err)
		waiting, stop := context.WithCancel(t.Context())
		rival := locker(t, cluster).Mutex("write")
		go func() { _, _ = rival.Lock(waiting) }()
		synctest.Wait()
		assert.Equal(t, []string{"a", "b", "read", "write"}, cluster.Held())

		stop()
		synctest.Wait()
		for _, lease := range leases {
			require.NoError(t, lease.Unlock(t.Context()))
		}
		assert.Empty(t, cluster.Held())
	})
}
