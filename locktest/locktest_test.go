package locktest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const patience = 20 * time.Second

func TestMain(m *testing.M) {
	// go-redis's own probe for a dead server sleeps past Close.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

// fakeTB keeps what a test would do, for the test to look at.
type fakeTB struct {
	cleanups []func()
	fatal    string
}

func (*fakeTB) Helper()                             {}
func (f *fakeTB) Cleanup(cleanup func())            { f.cleanups = append(f.cleanups, cleanup) }
func (f *fakeTB) Fatalf(format string, args ...any) { f.fatal = fmt.Sprintf(format, args...) }

func (f *fakeTB) end() {
	for _, cleanup := range f.cleanups {
		cleanup()
	}
}

func lock(t *testing.T, c *locktest.Cluster, opts ...quorlock.Option) *quorlock.Lease {
	t.Helper()
	locker, err := c.Locker(opts...)
	require.NoError(t, err)
	lease, err := locker.Mutex("job", quorlock.WithMaxWait(patience)).Lock(t.Context())
	require.NoError(t, err)
	return lease
}

// nodeWithKey returns a node that has the key "k", and a client of it.
func nodeWithKey(t *testing.T) (*locktest.Node, *redis.Client) {
	node := locktest.NewCluster(t, 1).Nodes[0]
	client := redis.NewClient(&redis.Options{Addr: node.Addr(), ReadTimeout: patience})
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.Set(t.Context(), "k", "v", 0).Err())
	return node, client
}

func TestNewGivesALockerOfItsOwnUntilTheTestEnds(t *testing.T) {
	var tb fakeTB
	locker := locktest.New(&tb, quorlock.WithHolder("me"))
	lease, err := locker.Mutex("job").TryLock(t.Context())
	require.NoError(t, err)
	status, err := locker.Inspect(t.Context(), "job")
	require.NoError(t, err)
	assert.Equal(t, "me", status.Holder)
	_, err = locktest.New(t).Mutex("job").TryLock(t.Context())
	assert.NoError(t, err, "another node")

	tb.end()
	assert.ErrorIs(t, lease.Err(), quorlock.ErrClosed)
	assert.Empty(t, tb.fatal)
}

func TestBadInputFailsWithItsCause(t *testing.T) {
	_, err := locktest.Start(0)
	assert.ErrorIs(t, err, quorlock.ErrInvalid)
	var tb fakeTB
	defer tb.end()
	locktest.New(&tb, quorlock.WithTTL(-time.Second))
	assert.Contains(t, tb.fatal, "-1s is negative")
}

func TestOneNodeIsSingleAndSeveralAreAQuorum(t *testing.T) {
	for nodes, opt := range map[int]quorlock.Option{1: single.WithReplicaAcks(0), 3: redlock.WithQuarantine(time.Minute)} {
		cluster := locktest.NewCluster(t, nodes)
		lock(t, cluster, opt)
		other, err := cluster.Locker()
		require.NoError(t, err)
		_, err = other.Mutex("job").TryLock(t.Context())
		assert.ErrorIs(t, err, quorlock.ErrLocked)
	}
}

func TestLoseMakesAHeldLockLost(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		cluster := locktest.NewCluster(t, nodes)
		lease := lock(t, cluster, quorlock.WithPrefix("app:"), quorlock.WithTTL(time.Minute))
		assert.ErrorContains(t, cluster.Lose("job"), "no node has the key")
		require.NoError(t, lease.Extend(t.Context(), 0))
		require.NoError(t, cluster.Lose("app:job"))
		assert.ErrorIs(t, lease.Extend(t.Context(), 0), quorlock.ErrLost)
	}
}

func TestKeysExpireInRealTimeEvenAfterARestart(t *testing.T) {
	const life = 200 * time.Millisecond
	node, client := nodeWithKey(t)
	for range 2 {
		start := time.Now()
		require.NoError(t, client.Set(t.Context(), "brief", "v", life).Err())
		require.Eventually(t, func() bool { return errors.Is(client.Get(t.Context(), "brief").Err(), redis.Nil) }, patience, life/20)
		assert.GreaterOrEqual(t, time.Since(start), life-time.Millisecond)
		require.NoError(t, node.Restart())
	}
}

func TestStoppedNodeFailsCommandsAndKeepsItsKeys(t *testing.T) {
	node, client := nodeWithKey(t)
	node.Stop()
	require.Error(t, client.Del(t.Context(), "k").Err())
	node.Heal()
	assert.Equal(t, "v", client.Get(t.Context(), "k").Val())
}

func TestRestartedNodeIsEmptyAtTheSameAddress(t *testing.T) {
	for _, before := range []func(*locktest.Node){(*locktest.Node).Heal, (*locktest.Node).Stop, (*locktest.Node).Cut} {
		node, client := nodeWithKey(t)
		before(node)
		require.NoError(t, node.Restart())
		assert.Equal(t, client.Options().Addr, node.Addr())
		assert.ErrorIs(t, client.Get(t.Context(), "k").Err(), redis.Nil)
	}
}

func TestCutNodeIsSilentAndCatchesUpWhenHealed(t *testing.T) {
	node, client := nodeWithKey(t)
	node.Cut()
	reply := make(chan string, 1)
	go func() { reply <- client.Get(context.Background(), "k").Val() }()
	assert.Never(t, func() bool { return len(reply) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
	node.Heal()
	assert.Equal(t, "v", <-reply)
}

func TestCloseEndsLockersClientsAndNodesAndCanBeRepeated(t *testing.T) {
	cluster := locktest.NewCluster(t, 3)
	lease, clients := lock(t, cluster), cluster.Clients()
	cluster.Nodes[0].Cut()
	cluster.Close()
	cluster.Close()
	assert.ErrorIs(t, lease.Err(), quorlock.ErrClosed)
	for _, client := range clients {
		assert.ErrorIs(t, client.Ping(t.Context()).Err(), redis.ErrClosed)
	}
	// That the nodes have ended is TestMain's check.
}
