//go:build unix

package bench

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/rueidisdriver"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// Driver connects to servers with go-redis.
type Driver func(t testing.TB, addrs []string) []redis.UniversalClient

// Plain is go-redis on its defaults.
func Plain(t testing.TB, addrs []string) []redis.UniversalClient { return rig.Clients(t, addrs...) }

// Sharded is go-redis's ClusterClient.
func Sharded(t testing.TB, addrs []string) []redis.UniversalClient {
	return []redis.UniversalClient{rig.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))}
}

// Pipelined is d with go-redis's AutoPipeline.
func Pipelined(d Driver) Driver {
	return func(t testing.TB, addrs []string) []redis.UniversalClient {
		clients := d(t, addrs)
		for i, client := range clients {
			pipelined, err := client.AutoPipeline()
			require.NoError(t, err)
			clients[i] = pipelined
		}
		return clients
	}
}

// Nodes connects quorlock to servers.
type Nodes func(t testing.TB, addrs []string) []driver.Node

// OnGoRedis is quorlock's driver for go-redis.
func OnGoRedis(d Driver) Nodes {
	return func(t testing.TB, addrs []string) []driver.Node { return rig.Nodes(t, "go-redis", d(t, addrs)) }
}

// OnRueidis is quorlock's driver for rueidis.
func OnRueidis(t testing.TB, addrs []string) (nodes []driver.Node) {
	for _, client := range rueidisClients(t, addrs) {
		nodes = append(nodes, rueidisdriver.New(client))
	}
	return nodes
}

// rueidisClients returns a client for each server, or just one if they are a cluster.
func rueidisClients(t testing.TB, addrs []string) (clients []rueidis.Client) {
	for _, addr := range addrs {
		// One connection for each server makes the largest batches, and is its fastest setting here.
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, PipelineMultiplex: -1})
		require.NoError(t, err)
		t.Cleanup(client.Close)
		clients = append(clients, client)
		if client.Mode() == rueidis.ClientModeCluster {
			break
		}
	}
	return clients
}

// Quorlock is this library, on its defaults.
func Quorlock(name string, nodes Nodes) Contender {
	return quorlockWith(name, nodes, func(ctx context.Context, l *quorlock.Locker, name string) (*quorlock.Lease, error) {
		return l.Mutex(name).Lock(ctx)
	})
}

// Readers is this library with every caller reading one name.
func Readers(name string, nodes Nodes) Contender {
	return quorlockWith(name, nodes, func(ctx context.Context, l *quorlock.Locker, _ string) (*quorlock.Lease, error) {
		return l.RWMutex("shared").RLocker().Lock(ctx)
	})
}

// Fenced is this library with WithFence, and a caller that asks for the fence.
func Fenced(name string, nodes Nodes) Contender {
	return quorlockWith(name, nodes, func(ctx context.Context, l *quorlock.Locker, name string) (*quorlock.Lease, error) {
		lease, err := l.Mutex(name).Lock(ctx)
		if err == nil {
			_, err = lease.Fence(ctx)
		}
		return lease, err
	}, quorlock.WithFence(true))
}

func quorlockWith(
	name string, nodes Nodes, lock func(context.Context, *quorlock.Locker, string) (*quorlock.Lease, error), opts ...quorlock.Option,
) Contender {
	return Contender{name, func(t testing.TB, addrs []string) Lock {
		locker := rig.Open(t, nodes(t, addrs), opts...)
		return func(ctx context.Context, name string) (func() error, error) {
			lease, err := lock(ctx, locker, name)
			return func() error { return lease.Unlock(ctx) }, err
		}
	}}
}

// Pools connects redsync to servers.
type Pools func(t testing.TB, addrs []string) []redsyncredis.Pool

// Over is redsync's adapter for go-redis.
func Over(d Driver) Pools {
	return func(t testing.TB, addrs []string) (pools []redsyncredis.Pool) {
		for _, client := range d(t, addrs) {
			pools = append(pools, goredis.NewPool(client))
		}
		return pools
	}
}

// Rueidis is redsync's adapter for rueidis.
func Rueidis(t testing.TB, addrs []string) (pools []redsyncredis.Pool) {
	for _, client := range rueidisClients(t, addrs) {
		pools = append(pools, redsyncrueidis.NewPool(rueidiscompat.NewAdapter(client)))
	}
	return pools
}

// Redsync is go-redsync/redsync. It never gives up, so that its longest waits are measured.
func Redsync(name string, pools Pools, opts ...redsync.Option) Contender {
	opts = append(opts, redsync.WithTries(math.MaxInt))
	return Contender{name, func(t testing.TB, addrs []string) Lock {
		locker := redsync.New(pools(t, addrs)...)
		return func(ctx context.Context, name string) (func() error, error) {
			mutex := locker.NewMutex(name, opts...)
			return func() error { _, err := mutex.UnlockContext(ctx); return err }, mutex.LockContext(ctx)
		}
	}}
}

// Redislock is bsm/redislock.
func Redislock(name string, d Driver, retry time.Duration) Contender {
	return Contender{name, func(t testing.TB, addrs []string) Lock {
		locker := redislock.New(d(t, addrs)[0])
		opts := &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
		return func(ctx context.Context, name string) (func() error, error) {
			lock, err := locker.Obtain(ctx, name, time.Minute, opts)
			return func() error { return lock.Release(ctx) }, err
		}
	}}
}

// Rueidislock is rueidislock with one key for each lock, its fastest setting.
func Rueidislock() Contender {
	return Contender{"rueidislock", func(t testing.TB, addrs []string) Lock {
		locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
			ClientOption: rueidis.ClientOption{InitAddress: addrs}, KeyMajority: 1, NoLoopTracking: true,
			TryNextAfter: time.Second, // under load its default of 20 ms times out
		})
		require.NoError(t, err)
		t.Cleanup(locker.Close)
		return func(ctx context.Context, name string) (func() error, error) {
			_, cancel, err := locker.WithContext(ctx, name)
			return func() error { cancel(); return nil }, err
		}
	}}
}
