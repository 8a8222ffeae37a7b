//go:build unix

package rig

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/locktest"
)

// Node is a real or an embedded server.
type Node interface {
	Addr() string
	Kill()
	Restart()
	Freeze()
	Thaw()
}

type embedded struct {
	*locktest.Node
	t testing.TB
}

func (n embedded) Kill()    { n.Stop() }
func (n embedded) Restart() { require.NoError(n.t, n.Node.Restart()) }
func (n embedded) Freeze()  { n.Cut() }
func (n embedded) Thaw()    { n.Heal() }

// Fleet is the nodes of one deployment: one for the single backend, several for redlock.
type Fleet struct {
	t     testing.TB
	Nodes []Node
	// Servers is Nodes, if they are real.
	Servers []*Server
	// Admins has a direct client for each node that is meant to be up.
	Admins []redis.UniversalClient
	// Cluster is set if the only node is a Redis Cluster.
	Cluster *Cluster
	// Shards are the servers behind the nodes, if those are proxies that shard.
	Shards []*Server
}

// Embedded starts n miniredis nodes.
func Embedded(t testing.TB, n int) *Fleet {
	cluster := locktest.NewCluster(t, n)
	f := &Fleet{t: t, Admins: cluster.Clients()}
	for _, node := range cluster.Nodes {
		f.Nodes = append(f.Nodes, embedded{node, t})
	}
	return f
}

// Real starts n independent servers.
func Real(t testing.TB, n int, args ...string) *Fleet {
	t.Helper()
	servers := make([]*Server, n)
	for i := range servers {
		servers[i] = Start(t, args...)
	}
	return FleetOf(t, servers...)
}

// FleetOf returns the fleet whose nodes are servers.
func FleetOf(t testing.TB, servers ...*Server) *Fleet {
	f := &Fleet{t: t}
	for _, s := range servers {
		f.Nodes, f.Servers, f.Admins = append(f.Nodes, s), append(f.Servers, s), append(f.Admins, s.admin)
	}
	return f
}

// Fleet returns the cluster as a fleet for t. Its Lockers have no links.
func (c *Cluster) Fleet(t testing.TB) *Fleet {
	f := &Fleet{t: t, Cluster: c}
	f.Admins = []redis.UniversalClient{f.clusterClient()}
	return f
}

func (f *Fleet) clusterClient() redis.UniversalClient {
	return Closing(f.t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: f.Cluster.Addrs()}))
}

// Closing closes client when the test ends.
func Closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Down kills the last n nodes for good.
func (f *Fleet) Down(n int) *Fleet {
	for _, node := range f.Nodes[len(f.Nodes)-n:] {
		node.Kill()
	}
	f.Admins = f.Admins[:len(f.Admins)-n]
	return f
}

// Addrs returns the nodes' addresses.
func (f *Fleet) Addrs() []string { return addrsOf(f.Nodes) }

func addrsOf[T interface{ Addr() string }](all []T) []string {
	addrs := make([]string, len(all))
	for i, one := range all {
		addrs[i] = one.Addr()
	}
	return addrs
}

// Clients returns a client with default options for each address.
func Clients(t testing.TB, addrs ...string) []redis.UniversalClient {
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		clients = append(clients, Closing(t, redis.NewClient(&redis.Options{Addr: addr})))
	}
	return clients
}

// NewLocker returns a Locker that is closed when the test ends: single for one client, redlock for several.
func NewLocker(t testing.TB, clients []redis.UniversalClient, opts ...quorlock.Option) *quorlock.Locker {
	t.Helper()
	return Open(t, Nodes(t, nextDriver(), clients), opts...)
}

// Links is one process's connections to the nodes.
type Links []*proxy.Proxy

// Link returns a new link to each address.
func Link(t testing.TB, addrs ...string) Links {
	var links Links
	for _, addr := range addrs {
		link, err := proxy.New(addr)
		require.NoError(t, err)
		t.Cleanup(link.Close)
		links = append(links, link)
	}
	return links
}

// Addrs returns the addresses to connect to.
func (links Links) Addrs() []string { return addrsOf(links) }

// Set changes the state of every link.
func (links Links) Set(state proxy.State) {
	for _, link := range links {
		link.Set(state)
	}
}

// Each calls do for every link.
func (links Links) Each(do func(*proxy.Proxy)) {
	for _, link := range links {
		do(link)
	}
}

// Sum adds up count over the links.
func (links Links) Sum(count func(*proxy.Proxy) int) (sum int) {
	for _, link := range links {
		sum += count(link)
	}
	return sum
}

// Process is a Locker with links of its own, as on a host of its own.
type Process struct {
	*quorlock.Locker
	Links   Links
	Clients []redis.UniversalClient
}

// Process returns a new Locker on the fleet.
func (f *Fleet) Process(opts ...quorlock.Option) *Process {
	f.t.Helper()
	p := &Process{}
	if f.Cluster != nil {
		p.Clients = []redis.UniversalClient{f.clusterClient()}
	} else {
		p.Links = Link(f.t, f.Addrs()...)
		p.Clients = f.clients(p.Links.Addrs())
	}
	p.Locker = NewLocker(f.t, p.Clients, opts...)
	return p
}

func (f *Fleet) clients(addrs []string) []redis.UniversalClient {
	if f.Shards != nil {
		return ClientsWithoutHello(f.t, addrs...)
	}
	return Clients(f.t, addrs...)
}

// Copies returns the number of nodes, of those meant to be up, that have key.
func (f *Fleet) Copies(key string) int {
	copies := 0
	for _, admin := range f.Admins {
		copies += int(admin.Exists(context.Background(), key).Val())
	}
	return copies
}

// Delete removes key from every node that is meant to be up.
func (f *Fleet) Delete(key string) {
	for _, admin := range f.Admins {
		require.NoError(f.t, admin.Del(context.Background(), key).Err())
	}
}

// Keys returns the keys that start with prefix, on all nodes, apart from the markers and fence counters.
func (f *Fleet) Keys(prefix string) []string {
	admins, shards := f.Admins, f.Shards
	if f.Cluster != nil {
		shards = f.Cluster.Masters
	}
	if shards != nil {
		admins = FleetOf(f.t, shards...).Admins
	}
	var keys []string
	for _, admin := range admins {
		all, err := admin.Keys(context.Background(), "*").Result()
		require.NoError(f.t, err)
		for _, key := range all {
			lasting := strings.Contains(key, "__quorlock__:") && (strings.HasSuffix(key, "marker") || strings.HasSuffix(key, "fence"))
			if strings.HasPrefix(key, prefix) && !lasting {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
