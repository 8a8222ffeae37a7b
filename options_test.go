package quorlock_test

import (
	"context"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

func invalid(t *testing.T, err error, cause string) {
	t.Helper()
	require.ErrorIs(t, err, quorlock.ErrInvalid, cause)
	assert.ErrorContains(t, err, cause)
}

func TestInvalidOptionsAreNamedAtOnce(t *testing.T) {
	cluster := locktest.NewCluster(t, 1)
	cluster.Nodes[0].Cut() // any I/O would hang
	locker, err := cluster.Locker()
	require.NoError(t, err, "New does no I/O")

	for cause, opt := range map[string]quorlock.Option{
		"TTL of 0s":              quorlock.WithTTL(0),
		"TTL: -1ns is negative":  quorlock.WithTTL(-1),
		"TTL of 1ms":             quorlock.WithTTL(time.Millisecond),
		"above the limit of 100": quorlock.WithTTL(math.MaxInt64),
		"WithMaxHold":            quorlock.WithMaxHold(-1),
		"WithMinHold":            quorlock.WithMinHold(-1),
		"WithMaxWait":            quorlock.WithMaxWait(-1),
		"WithNodeTimeout":        quorlock.WithNodeTimeout(-1),
		"WithBackoff: it is nil": quorlock.WithBackoff(nil),
		"WithBackoff: -1s":       quorlock.WithBackoff(quorlock.ExponentialBackoff(time.Second, -time.Second)),
		"WithDriftFactor: 1":     quorlock.WithDriftFactor(1),
		"WithDriftFactor: NaN":   quorlock.WithDriftFactor(math.NaN()),
		"WithHolder":             quorlock.WithHolder(strings.Repeat("h", 1025)),
		"option is nil":          nil,
		"belongs to redlock.New": redlock.WithQuarantine(time.Second),
		"WithReplicaAcks":        single.WithReplicaAcks(-1),
	} {
		_, err := cluster.Locker(opt)
		invalid(t, err, cause)
		_, err = locker.Mutex("job", opt).Lock(t.Context())
		invalid(t, err, cause)
	}
	for _, opt := range []quorlock.Option{quorlock.WithPrefix("p"), quorlock.WithObserver(nil), quorlock.WithLogger(nil)} {
		_, err = locker.Mutex("job", opt).TryLock(t.Context())
		invalid(t, err, "belongs to New")
	}
	_, err = redlock.New(cluster.Clients(), single.WithReplicaAcks(1))
	invalid(t, err, "belongs to single.New")
}

func TestInvalidNamesAreNamedAtOnce(t *testing.T) {
	locker := locktest.New(t)
	many := make([]string, 10_001)
	for i := range many {
		many[i] = strconv.Itoa(i)
	}
	for cause, m := range map[string]quorlock.Mutex{
		"a name is empty":        locker.RWMutex("").RLocker(),
		"name is empty":          locker.MultiMutex([]string{"a", ""}),
		"limit of 16384":         locker.Mutex(strings.Repeat("n", 16385)),
		"list of names is empty": locker.MultiMutex(nil),
		"limit of 10000":         locker.MultiMutex(many),
	} {
		invalid(t, quorlock.Do(t.Context(), m, func(context.Context) error { return nil }), cause)
	}
	_, err := locker.Inspect(t.Context(), "")
	invalid(t, err, "name is empty")
	invalid(t, locker.ForceUnlock(t.Context(), ""), "name is empty")
}

func TestUnsafeClientsAreRefused(t *testing.T) {
	clients := locktest.NewCluster(t, 2).Clients()
	addr := clients[0].(*redis.Client).Options().Addr
	ring := redis.NewRing(&redis.RingOptions{})
	sharded := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
	otherDB := redis.NewClient(&redis.Options{Addr: addr, DB: 1})
	url := redis.NewClient(&redis.Options{Addr: "redis://:hunter2@" + addr})
	for _, c := range []redis.UniversalClient{ring, sharded, otherDB, url} {
		defer c.Close()
	}

	for cause, set := range map[string][]redis.UniversalClient{
		"no clients":                {},
		"node 2: the client is nil": {clients[0], nil},
		"node 1: the client is nil": {(*redis.Client)(nil)},
		"nodes 1 and 3":             {clients[0], clients[1], clients[0]},
		"nodes 1 and 2":             {clients[0], otherDB},
		"Ring":                      {ring},
		"ClusterClient":             {sharded},
		"ParseURL":                  {url},
		"limit of 64":               make([]redis.UniversalClient, 65),
	} {
		_, err := redlock.New(set)
		invalid(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := single.New(ring)
	invalid(t, err, "Ring")
	_, err = single.New(struct{ *redis.Ring }{ring})
	invalid(t, err, "hides")
	_, err = single.New(nil)
	invalid(t, err, "nil")
	_, err = single.New(sharded, quorlock.WithPrefix("app{"))
	invalid(t, err, "hash tag")
}

func TestExponentialBackoffDoublesWithinItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		first, limit, attempt := time.Duration(random.Int64N(1e9)), time.Duration(random.Int64()), random.IntN(100)
		want := math.Min(float64(first)*math.Pow(2, float64(attempt)), float64(limit))
		got := quorlock.ExponentialBackoff(first, limit)(attempt)
		require.InDelta(t, 0.75*want, float64(got), 0.2501*want+1)
	}
	assert.Equal(t, time.Second, quorlock.ConstantBackoff(time.Second)(7))
}
