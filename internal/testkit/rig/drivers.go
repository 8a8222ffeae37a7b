//go:build unix

package rig

import (
	"cmp"
	"context"
	"errors"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"github.com/valkey-io/valkey-go"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/driver/rueidisdriver"
	"github.com/quorlock/quorlock/driver/valkeydriver"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// Drivers are the values of QUORLOCK_TEST_DRIVER, which chooses the driver of [NewLocker]. The first is the default. With
// "mixed", each Locker gets the next one.
var Drivers = []string{"go-redis", "rueidis", "valkey"}

var lockersMade atomic.Uint32

func chosenDriver() string { return cmp.Or(os.Getenv("QUORLOCK_TEST_DRIVER"), Drivers[0]) }

func nextDriver() string {
	if chosenDriver() == "mixed" {
		return Drivers[int(lockersMade.Add(1))%len(Drivers)]
	}
	return chosenDriver()
}

// NeedGoRedis skips a test that depends on go-redis itself, such as on its hooks, when another driver is chosen.
func NeedGoRedis(t testing.TB) {
	t.Helper()
	if chosenDriver() != Drivers[0] {
		t.Skip("this test is about go-redis")
	}
}

// Open returns a Locker that is closed when the test ends: single for one node, redlock for several.
func Open(t testing.TB, nodes []driver.Node, opts ...quorlock.Option) (locker *quorlock.Locker) {
	t.Helper()
	var err error
	if len(nodes) == 1 {
		locker, err = single.Open(nodes[0], opts...)
	} else {
		locker, err = redlock.Open(nodes, opts...)
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = locker.Close() })
	return locker
}

// Nodes returns, for each client, a node on the named driver that has its address and login. A client that has no
// counterpart stays on go-redis.
func Nodes(t testing.TB, name string, clients []redis.UniversalClient) []driver.Node {
	t.Helper()
	require.Contains(t, Drivers, name)
	nodes := make([]driver.Node, len(clients))
	for i, client := range clients {
		var err error
		to, plain := endpointOf(client)
		switch {
		case name == Drivers[0] || !plain:
			nodes[i], err = goredisdriver.New(client)
		case to.cluster || to.master != "":
			var closeClient func()
			if nodes[i], closeClient, err = to.connect(name); err == nil {
				t.Cleanup(closeClient)
			}
		default:
			lazy := &lazyNode{addr: to.addrs[0], connect: func() (driver.Node, func(), error) { return to.connect(name) }}
			t.Cleanup(lazy.close)
			nodes[i] = lazy
		}
		require.NoError(t, err)
	}
	return nodes
}

// sentinelClients has the options of each client from FailoverClient, which go-redis does not give back.
var sentinelClients sync.Map

// FailoverClient returns a client of the master that Sentinel names, which [NewLocker] can move to any driver.
func FailoverClient(t testing.TB, options *redis.FailoverOptions) *redis.Client {
	client := Closing(t, redis.NewFailoverClient(options))
	sentinelClients.Store(client, endpoint{addrs: options.SentinelAddrs, master: options.MasterName})
	t.Cleanup(func() { sentinelClients.Delete(client) })
	return client
}

type endpoint struct {
	addrs              []string
	cluster            bool
	master             string
	username, password string
	db                 int
	resp2              bool
}

func endpointOf(client redis.UniversalClient) (to endpoint, plain bool) {
	switch c := client.(type) {
	case *redis.Client:
		if known, ok := sentinelClients.Load(c); ok {
			return known.(endpoint), true
		}
		o := c.Options()
		to = endpoint{addrs: []string{o.Addr}, username: o.Username, password: o.Password, db: o.DB, resp2: o.Protocol == 2}
		return to, usesDefaultDialer(o) && o.Network == "tcp" && o.TLSConfig == nil
	case *redis.ClusterClient:
		o := c.Options()
		// One seed only: newer clients never show a seed that has no slots, such as a master that is just joining.
		return endpoint{addrs: o.Addrs[:min(1, len(o.Addrs))], cluster: true, username: o.Username, password: o.Password}, o.ClusterSlots == nil && o.Dialer == nil
	}
	return endpoint{}, false
}

// usesDefaultDialer reports whether the client really connects to its address.
func usesDefaultDialer(o *redis.Options) bool {
	return strings.Contains(runtime.FuncForPC(reflect.ValueOf(o.Dialer).Pointer()).Name(), ".NewDialer.")
}

// connect turns the client's cache off, as miniredis has no CLIENT TRACKING.
func (e endpoint) connect(name string) (node driver.Node, closeClient func(), err error) {
	alone := !e.cluster && e.master == ""
	if name == "rueidis" {
		client, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress: e.addrs, ForceSingleClient: alone, Sentinel: rueidis.SentinelOption{MasterSet: e.master},
			Username: e.username, Password: e.password, SelectDB: e.db, AlwaysRESP2: e.resp2, DisableCache: true,
		})
		if err != nil {
			return nil, nil, asServerError[*rueidis.RedisError](err)
		}
		return rueidisdriver.New(client), client.Close, nil
	}
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: e.addrs, ForceSingleClient: alone, Sentinel: valkey.SentinelOption{MasterSet: e.master},
		Username: e.username, Password: e.password, SelectDB: e.db, AlwaysRESP2: e.resp2, DisableCache: true,
	})
	if err != nil {
		return nil, nil, asServerError[*valkey.ValkeyError](err)
	}
	return valkeydriver.New(client), client.Close, nil
}

func asServerError[Refusal error](err error) error {
	if _, refused := errors.AsType[Refusal](err); refused {
		return driver.ServerError(err.Error())
	}
	return err
}

// lazyNode makes its client at its first use. These clients connect when they are made, and tests make Lockers for
// servers that are down.
type lazyNode struct {
	addr    string
	connect func() (driver.Node, func(), error)

	mu          sync.Mutex
	node        driver.Node
	closeClient func()
	closed      bool
}

func (l *lazyNode) get(ctx context.Context) (driver.Node, error) {
	if node := l.current(); node != nil {
		return node, nil
	}
	done := make(chan error, 1)
	go func() { done <- l.make() }()
	select {
	case err := <-done:
		return l.current(), err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lazyNode) current() driver.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.node
}

func (l *lazyNode) make() error {
	node, closeClient, err := l.connect()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.node != nil {
		go closeClient()
	} else {
		l.node, l.closeClient = node, closeClient
	}
	if l.closed {
		return driver.ErrClosed
	}
	return nil
}

func (l *lazyNode) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.closeClient != nil {
		l.closeClient()
	}
}

func (l *lazyNode) Addr() string { return l.addr }

func (l *lazyNode) Dial(ctx context.Context) (driver.Conn, error) {
	node, err := l.get(ctx)
	if err != nil {
		return nil, err
	}
	return node.Dial(ctx)
}

func (l *lazyNode) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	node, err := l.get(ctx)
	if err != nil {
		return err
	}
	return node.Listen(ctx, channel, live, message)
}
