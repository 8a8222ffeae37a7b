//go:build unix

package goredisdriver_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func nodeOf(t testing.TB, client redis.UniversalClient) driver.Node {
	t.Helper()
	node, err := goredisdriver.New(rig.Closing(t, client))
	require.NoError(t, err)
	return node
}

// prefixKeys is a hook that rewrites the first key of each command.
func prefixKeys(prefix string) redis.Hook {
	return rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		for _, cmd := range batch {
			if cmd.Name() == "set" {
				cmd.Args()[1] = prefix + cmd.Args()[1].(string)
			}
		}
		return send(batch)
	})
}

// dialHook is a hook that sees only dials.
type dialHook func(next redis.DialHook) redis.DialHook

func (h dialHook) DialHook(next redis.DialHook) redis.DialHook        { return h(next) }
func (dialHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (dialHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// recorded notes each write.
type recorded struct {
	net.Conn
	writes *[]string
}

func (r recorded) Write(data []byte) (int, error) {
	*r.writes = append(*r.writes, string(data))
	return r.Conn.Write(data)
}

func recording(writes *[]string) redis.Hook {
	return dialHook(func(next redis.DialHook) redis.DialHook {
		return func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := next(ctx, network, addr)
			return recorded{conn, writes}, err
		}
	})
}

func TestHooksApplyInOrderWheneverTheyWereAdded(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	conn := drivertest.Dial(t, nodeOf(t, client))
	require.True(t, drivertest.Own(t, nodeOf(t, client)), "this version of go-redis keeps its hooks elsewhere: see private.go")
	for _, prefix := range []string{"a:", "b:"} {
		drivertest.Do(t, conn, "set k v")
		client.AddHook(prefixKeys(prefix))
	}
	drivertest.Do(t, conn, "set k v")
	assert.ElementsMatch(t, []string{"k", "a:k", "b:a:k"}, server.Admin().Keys(t.Context(), "*").Val())
}

func TestAClusterServerHasTheHooksOfItsNode(t *testing.T) {
	t.Parallel()
	servers := rig.StartCluster(t, 1, false)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: servers.Addrs(), ReadOnly: true})
	cluster := nodeOf(t, client).(driver.Cluster)
	client.OnNewNode(func(node *redis.Client) { node.AddHook(prefixKeys("a:")) })
	conn := drivertest.Dial(t, cluster.Server(servers.Addrs()[0]))
	require.True(t, drivertest.Own(t, cluster.Server(servers.Addrs()[0])))
	assert.Contains(t, drivertest.Do(t, conn, "set k v", "client info")[1].Text, " flags=N ", "a replica must redirect it")
	assert.Equal(t, "v", servers.Masters[0].Do("get", "a:k"))
}

func TestAConnectionOutlivesTheClustersClientForItsServer(t *testing.T) {
	t.Parallel()
	servers := rig.StartCluster(t, 1, false)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: servers.Addrs()})
	var own *redis.Client
	client.OnNewNode(func(node *redis.Client) { own = node })
	conn := drivertest.Dial(t, nodeOf(t, client))
	require.NoError(t, own.Close()) // as go-redis does with a server that its slot map lacks
	drivertest.Do(t, conn, "get k")
}

func TestAClusterWorksWithoutThePrivatePartsOfGoRedis(t *testing.T) {
	t.Parallel()
	servers := rig.StartCluster(t, 2, false)
	cluster := nodeOf(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: servers.Addrs()[:1]})).(driver.Cluster)
	goredisdriver.UsePublicAPI(cluster)
	conn := drivertest.Dial(t, cluster.Server(servers.Addrs()[1]))
	assert.Equal(t, servers.Masters[1].ID(), drivertest.Do(t, conn, "cluster myid")[0].Text)
	_, err := cluster.Server(rig.Start(t).Addr()).Dial(t.Context())
	assert.ErrorContains(t, err, "does not know")
}

func TestDialHooksSeeEachDialOnceAndInOrder(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	var seen []string
	client := redis.NewClient(&redis.Options{Addr: "alias", Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		seen = append(seen, addr)
		return net.Dial(network, server.Addr())
	}})
	node := nodeOf(t, client)
	for _, suffix := range []string{".a", ".b"} {
		client.AddHook(dialHook(func(next redis.DialHook) redis.DialHook {
			return func(ctx context.Context, network, addr string) (net.Conn, error) {
				return next(ctx, network, addr+suffix)
			}
		}))
	}
	drivertest.Do(t, drivertest.Dial(t, node), "get k")
	assert.Equal(t, []string{"alias.a.b"}, seen)
}

func TestTheHandshakeIsOneRoundTripAndNoneInRESP2(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	for protocol, want := range map[int]int{2: 0, 3: 1} {
		var writes []string
		client := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: protocol})
		client.AddHook(recording(&writes))
		conn := drivertest.Dial(t, nodeOf(t, client))
		require.Len(t, writes, want)
		drivertest.Do(t, conn, "ping", "get k")
		assert.Len(t, writes, want+1)
	}
}

func TestOnConnectAndCredentialProvidersApply(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	server.Do("acl", "setuser", "app", "on", ">secret", "~*", "+@all")
	for _, options := range []*redis.Options{
		{CredentialsProvider: func() (string, string) { return "app", "secret" }},
		{CredentialsProviderContext: func(context.Context) (string, string, error) { return "app", "secret", nil }},
		{OnConnect: func(ctx context.Context, conn *redis.Conn) error {
			return errors.Join(conn.Ping(ctx).Err(), conn.AuthACL(ctx, "app", "secret").Err())
		}},
	} {
		options.Addr = server.Addr()
		conn := drivertest.Dial(t, nodeOf(t, redis.NewClient(options)))
		assert.Equal(t, "app", drivertest.Do(t, conn, "acl whoami")[0].Text)
	}
}

func TestTheApplicationAndTheDriverDoNotStarveEachOther(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: 1, MaxActiveConns: 1})
	node := nodeOf(t, struct{ *redis.Client }{client})
	first := drivertest.Dial(t, node)
	drivertest.Do(t, first, "get k")
	assert.Zero(t, client.PoolStats().TotalConns)

	var application sync.WaitGroup
	application.Go(func() { assert.NoError(t, client.BLPop(t.Context(), 0, "list").Err()) })
	rig.Eventually(t, "the pool to fill", func() bool { return server.Info("blocked_clients") == "1" })
	drivertest.Do(t, drivertest.Dial(t, node), "rpush list item")
	application.Wait()
}

func TestAHookCannotBlockCloseOrFakeAnAnswer(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: rig.Start(t).Addr()})
	node := nodeOf(t, client)
	var stuck atomic.Pointer[driver.Conn]
	client.AddHook(rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		switch batch.Words()[1] {
		case "blocked":
			(*stuck.Load()).Close()
			<-t.Context().Done()
		case "failed":
			return io.ErrNoProgress
		case "cut":
			return send(batch[:1])
		}
		return nil
	}))
	for key, want := range map[string]string{"blocked": "closed", "failed": io.ErrNoProgress.Error(), "cut": "dropped", "other": "dropped"} {
		conn := drivertest.Dial(t, node)
		stuck.Store(&conn)
		_, err := drivertest.Try(conn, "get "+key, "get k")
		assert.ErrorContains(t, err, want)
	}
}

func TestAFullServerSaysSo(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	server.Do("config", "set", "maxclients", "1")
	_, err := nodeOf(t, redis.NewClient(&redis.Options{Addr: server.Addr()})).Dial(t.Context())
	assert.ErrorContains(t, err, "max number of clients")
}

func TestAHandMadeSlotMapIsFixed(t *testing.T) {
	t.Parallel()
	server := rig.Start(t)
	cluster := nodeOf(t, redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: server.Addr()}, {Addr: "replica"}}}}, nil
		},
	})).(driver.Cluster)
	slots, err := cluster.FixedSlots(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []driver.SlotRange{{Last: 16383, Addr: server.Addr()}}, slots)
	drivertest.Do(t, drivertest.Dial(t, cluster), "set k v")
	assert.Equal(t, "v", server.Do("get", "k"))
}

func TestUnsafeClientsAreRefused(t *testing.T) {
	t.Parallel()
	const url = "redis://:hunter2@127.0.0.1:1"
	ring := rig.Closing(t, redis.NewRing(&redis.RingOptions{}))
	cluster := rig.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{url}}))
	for cause, client := range map[string]redis.UniversalClient{
		"is nil":                       nil,
		"the client is nil":            (*redis.Client)(nil),
		"*redis.Ring moves keys":       ring,
		"hides a ClusterClient":        struct{ *redis.Ring }{ring},
		"pass the ClusterClient":       struct{ *redis.ClusterClient }{cluster},
		"address is a URL":             cluster,
		"is a URL: use redis.ParseURL": rig.Closing(t, redis.NewClient(&redis.Options{Addr: url})),
	} {
		_, err := goredisdriver.New(client)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// BenchmarkDo compares a pipeline of two commands through the driver and through the client itself.
func BenchmarkDo(b *testing.B) {
	server := rig.Start(b)
	commands := []driver.Command{strings.Fields("set key value px 10000"), strings.Fields("get key")}
	replies := make([]driver.Reply, len(commands))
	for _, hooks := range []string{"plain", "hooked"} {
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		if hooks == "hooked" {
			client.AddHook(prefixKeys(""))
		}
		conn := drivertest.Dial(b, nodeOf(b, client))
		b.Run(hooks+"/driver", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := conn.Do(commands, replies); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(hooks+"/client", func(b *testing.B) {
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				pipeline := client.Pipeline()
				pipeline.Do(ctx, "set", commands[0][1], commands[0][2], "px", commands[0][4])
				pipeline.Do(ctx, "get", commands[1][1])
				if _, err := pipeline.Exec(ctx); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
