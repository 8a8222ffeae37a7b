//go:build unix

package scenarios_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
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

// short is the TTL and the quarantine of a test's Lockers, unless it needs others. The node timeout is then 1 s.
const short = 3 * time.Second

const (
	markerKey  = "__quorlock__:marker"
	recordsKey = "__quorlock__:records"
)

var (
	noRenewal = quorlock.WithWatchdog(false)
	backends  = map[string]int{"single": 1, "redlock": 3}
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "24") // they nearly only wait; -parallel overrides it
	m.Run()
}

// scene is a story on real servers: one for the single backend, and several for redlock.
type scene struct {
	rig.Story
	*rig.Fleet
}

func newScene(t *testing.T, nodes int, args ...string) scene {
	return scene{rig.NewStory(t), rig.Real(t, nodes, args...)}
}

func onBothBackends(t *testing.T, story func(scene), args ...string) {
	t.Parallel()
	for backend, nodes := range backends {
		t.Run(backend, func(t *testing.T) { story(newScene(t, nodes, args...)) })
	}
}

// forEach runs test for each of cases.
func forEach[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// side is the write side or the read side of a lock.
type side func(l *quorlock.Locker, name string, opts ...quorlock.Option) quorlock.Mutex

var sides = map[string]side{
	"writer": (*quorlock.Locker).Mutex,
	"reader": func(l *quorlock.Locker, name string, opts ...quorlock.Option) quorlock.Mutex {
		return l.RWMutex(name, opts...).RLocker()
	},
}

func (s scene) isSingle() bool { return len(s.Nodes) == 1 }

func (s scene) quarantine(d time.Duration) quorlock.Option {
	if s.isSingle() {
		return single.WithQuarantine(d)
	}
	return redlock.WithQuarantine(d)
}

// lasting sets both the TTL and the quarantine, so that keys are short.
func (s scene) lasting(d time.Duration, opts ...quorlock.Option) []quorlock.Option {
	return append([]quorlock.Option{quorlock.WithTTL(d), s.quarantine(d)}, opts...)
}

// newcomer returns a process that has not used Redis yet.
func (s scene) newcomer(opts ...quorlock.Option) *rig.Process {
	return s.Process(s.lasting(short, opts...)...)
}

// process returns a process that has heard from every node.
func (s scene) process(opts ...quorlock.Option) *rig.Process {
	s.Helper()
	p := s.newcomer(opts...)
	s.warm(p.Locker)
	return p
}

// lockerOn returns a Locker on the given clients that has not used Redis yet.
func (s scene) lockerOn(clients []redis.UniversalClient, opts ...quorlock.Option) *quorlock.Locker {
	return rig.NewLocker(s, clients, s.lasting(short, opts...)...)
}

// clients returns a direct client for each node.
func (s scene) clients(options redis.Options) (clients []redis.UniversalClient) {
	for _, addr := range s.Addrs() {
		own := options
		own.Addr = addr
		clients = append(clients, rig.Closing(s, redis.NewClient(&own)))
	}
	return clients
}

// warm locks and unlocks until every node has had the key.
func (s scene) warm(locker *quorlock.Locker) *quorlock.Locker {
	s.Helper()
	rig.Eventually(s, "every node to grant a lock", func() bool {
		name := freshName()
		lease := s.Lock(locker.Mutex(name))
		defer func() { _ = lease.Unlock(s.Ctx) }() // which is retried if it times out
		for range 20 {
			if s.Copies(name) == len(s.Admins) {
				return true
			}
			time.Sleep(5 * time.Millisecond)
		}
		return false
	})
	return locker
}

var names atomic.Int64

func freshName() string { return fmt.Sprint("fresh", names.Add(1)) }

// reaching cuts p off from all but the given nodes.
func reaching(p *rig.Process, nodes ...int) *rig.Process {
	for i, link := range p.Links {
		if slices.Contains(nodes, i) {
			link.Set(proxy.Open)
		} else {
			link.Set(proxy.Refusing)
		}
	}
	return p
}

// overlapping makes node 0 the only one that a and b both reach, so that it alone keeps them apart.
func overlapping(a, b *rig.Process) {
	reaching(a, 0, 1)
	reaching(b, 0, 2)
}

// everywhere runs a command on every server.
func (s scene) everywhere(line string) {
	s.Helper()
	for _, server := range s.Servers {
		server.Run(line)
	}
}

// login makes a user with the given rights on every server, and returns its clients.
func (s scene) login(rights string) []redis.UniversalClient {
	s.everywhere("acl setuser app on >secret " + rights)
	return s.clients(redis.Options{Username: "app", Password: "secret"})
}

func (s scene) awaitCopies(key string, n int) {
	s.Helper()
	rig.Eventually(s, fmt.Sprintf("%d copies of %s", n, key), func() bool { return s.Copies(key) == n })
}

// marker returns node i's marker, which is zero if it has none.
func (s scene) marker(i int) protocol.Marker {
	marker, _ := protocol.ParseMarker(s.Admins[i].Get(s.Ctx, markerKey).Val())
	return marker
}

// awaitFounded waits until every node of a new quorum is trusted.
func (s scene) awaitFounded() {
	s.Helper()
	for i := range s.Admins {
		rig.Eventually(s, "the first use to be noted", func() bool { return s.marker(i).Founded })
	}
}

// lives waits for the watchdog to renew lease twice, so that at least one renewal was sent after this call.
func (s scene) lives(lease *quorlock.Lease) {
	s.Helper()
	for range 2 {
		until := lease.Until()
		rig.Eventually(s, "a renewal", func() bool { return lease.Until().After(until) || lease.Err() != nil })
		require.NoError(s, lease.Err())
	}
}

// grants reports whether locker can lock a name that nobody has used.
func (s scene) grants(locker *quorlock.Locker, opts ...quorlock.Option) bool {
	lease, err := locker.Mutex(freshName(), opts...).TryLock(s.Ctx)
	if err == nil {
		_ = lease.Unlock(s.Ctx)
	}
	return err == nil
}

// poll is rig.Eventually for a condition that costs too much to try every few milliseconds.
func (s scene) poll(what string, condition func() bool) {
	s.Helper()
	rig.Eventually(s, what, func() bool {
		if condition() {
			return true
		}
		time.Sleep(50 * time.Millisecond)
		return false
	})
}

// held is leases by name.
type held map[string]*quorlock.Lease

// neverBeside tries each name once, and fails if rival gets one whose lease is still valid.
func (s scene) neverBeside(rival *quorlock.Locker, leases held) {
	s.Helper()
	for name, lease := range leases {
		if second, err := rival.Mutex(name).TryLock(s.Ctx); err == nil {
			require.Error(s, lease.Err(), "%s has two holders", name)
			_ = second.Unlock(s.Ctx)
		}
	}
}

// keepsOut is neverBeside for as long as rival's servers recover from a fault, and once more when they have.
func (s scene) keepsOut(rival *quorlock.Locker, leases held) {
	s.Helper()
	s.poll("the rival to get other locks", func() bool {
		s.neverBeside(rival, leases)
		return s.grants(rival)
	})
	s.neverBeside(rival, leases)
}

// succession checks that each lease on a name begins after the earlier ones have ended.
type succession struct {
	scene
	mu     sync.Mutex
	leases []*quorlock.Lease
}

func (s scene) succession(first ...*quorlock.Lease) *succession {
	return &succession{scene: s, leases: first}
}

// lock locks m in the background, and yields its lease.
func (c *succession) lock(m quorlock.Mutex) <-chan *quorlock.Lease {
	ctx, cancel := context.WithCancel(c.Ctx)
	won := make(chan *quorlock.Lease, 1)
	var caller sync.WaitGroup
	c.Cleanup(caller.Wait)
	c.Cleanup(cancel)
	caller.Go(func() {
		defer close(won)
		if lease, err := m.Lock(ctx); err == nil {
			c.add(lease)
			won <- lease
		}
	})
	return won
}

func (c *succession) add(lease *quorlock.Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, earlier := range c.leases {
		assert.Error(c, earlier.Err(), "two holders")
	}
	c.leases = append(c.leases, lease)
}

// await returns the first lease that one of two callers yields. Either may be nil.
func (c *succession) await(one, other <-chan *quorlock.Lease) (lease *quorlock.Lease) {
	c.Helper()
	select {
	case lease = <-one:
	case lease = <-other:
	case <-time.After(rig.Patience):
	}
	require.NotNil(c, lease, "no waiter got the lock")
	return lease
}

func (s scene) awaitWaiter(locker *quorlock.Locker, name string) {
	s.Helper()
	rig.Eventually(s, "the queue", func() bool {
		status, err := locker.Inspect(s.Ctx, name)
		return err == nil && status.Waiters == 1
	})
}
