//go:build unix

package redlock_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/history"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/internal/testkit/workload"
	"github.com/quorlock/quorlock/redlock"
)

const (
	tortureNodes      = 5
	tortureTTL        = 300 * time.Millisecond
	tortureQuarantine = 450 * time.Millisecond
	tortureBlank      = tortureTTL/3 + max(10*time.Second, tortureQuarantine)
)

// TestTortureLeavesOneHolder runs for QUORLOCK_TORTURE, such as 20m, and at least until each kind of fault has had its
// turn. QUORLOCK_TORTURE_SEED repeats the choices of an earlier run.
func TestTortureLeavesOneHolder(t *testing.T) {
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("QUORLOCK_TORTURE"), "3s"))
	require.NoError(t, err, "QUORLOCK_TORTURE")
	x := newTorture(t, tortureQuarantine)
	stop := x.startCallers(workload.Mix{
		Read: 0.3, Multi: 0.15, Try: 0.15, Cancel: 0.15, Terms: 0.02, Long: 0.015, Fence: 0.5, Extend: 0.1, Detach: 0.01,
	})
	end := time.Now().Add(duration)
	x.round()
	for time.Now().Before(end) {
		x.round()
	}
	rig.Eventually(t, "every kind of grant", func() bool {
		calls := x.load.Counts()
		return min(calls["writes"], calls["reads"], calls["multi-locks"], calls["fences"], calls["extensions"]) > 0
	})
	stop()

	t.Logf("calls: %v\nfaults: %v", x.load.Counts(), x.faults)
	require.NoError(t, x.load.Check())
	assert.Positive(t, x.faults["flushes"]+x.faults["empty restarts"]+x.faults["restarts from a snapshot"])
	rig.Eventually(t, "no key to be left", func() bool { return len(x.fleet.Keys("")) == 0 })
}

func TestTortureFindsTwoHoldersWithoutTheGuard(t *testing.T) {
	x := newTorture(t, 0)
	x.startCallers(workload.Mix{Long: 1, Try: 0.5})
	for end := time.Now().Add(3 * rig.Patience); !errors.Is(x.load.Check(), history.ErrOverlap); {
		require.True(t, time.Now().Before(end), "no two holders after %v", x.faults)
		x.ageMarkers()
		x.ambush()
	}
	t.Logf("after %v: %v", x.faults, x.load.Check())
}

// torture is Lockers on real servers, and what breaks them.
type torture struct {
	t      *testing.T
	rand   *rand.Rand
	fleet  *rig.Fleet
	links  []rig.Links // by process
	load   *workload.Workload
	faults workload.Counts
	blank  map[*rig.Server]bool // as of the start of this step, and its losses
	saved  map[*rig.Server]bool // those that have a snapshot
}

func newTorture(t *testing.T, quarantine time.Duration) *torture {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("QUORLOCK_TORTURE_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	require.NoError(t, err, "QUORLOCK_TORTURE_SEED")
	t.Logf("QUORLOCK_TORTURE_SEED=%d", seed)
	x := &torture{
		t: t, rand: rand.New(rand.NewPCG(seed, 0)), fleet: rig.Real(t, tortureNodes),
		faults: workload.Counts{}, saved: map[*rig.Server]bool{},
		load: &workload.Workload{Names: []string{"a", "b", "c"}, TTL: tortureTTL, LongestTTL: tortureQuarantine, Start: time.Now()},
	}
	for i := range 4 {
		p := x.fleet.Process(quorlock.WithTTL(tortureTTL), redlock.WithQuarantine(quarantine))
		x.links = append(x.links, p.Links)
		x.load.Processes = append(x.load.Processes, &workload.Process{Name: fmt.Sprint("p", i), Locker: p.Locker})
	}
	x.ageMarkers()
	return x
}

// startCallers runs two callers in each process. After stop, each must get the lock that it is waiting for.
func (x *torture) startCallers(mix workload.Mix) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var stopping atomic.Bool
	var callers sync.WaitGroup
	for i := range 2 * len(x.load.Processes) {
		random := rand.New(rand.NewPCG(x.rand.Uint64(), 0))
		caller := workload.Caller{Workload: x.load, Process: x.load.Processes[i/2], Mix: mix, Rand: random}
		callers.Go(func() {
			for !stopping.Load() {
				assert.NoError(x.t, caller.Turn(ctx), "a waiter never got the lock")
				time.Sleep(time.Duration(caller.Rand.Int64N(int64(tortureTTL / 50))))
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		defer time.AfterFunc(rig.Patience, cancel).Stop()
		callers.Wait()
		cancel()
	}
	x.t.Cleanup(stop)
	return stop
}

// marker returns the fields of s's marker, "1 <id> <born> <founded> <run_id>", or nil if this run of it has none.
func (x *torture) marker(s *rig.Server) []string {
	text, err := s.Admin().Get(context.Background(), markerKey).Result()
	if !errors.Is(err, redis.Nil) {
		require.NoError(x.t, err)
	}
	if fields := strings.Split(text, " "); len(fields) >= 5 && fields[4] == s.Info("run_id") {
		return fields
	}
	return nil
}

// ageMarkers makes the deployment an old one, which spares a wait of ten seconds before a node may lose data.
func (x *torture) ageMarkers() {
	for _, s := range x.fleet.Servers {
		var fields []string
		rig.Eventually(x.t, "a marker", func() bool {
			if lease, err := x.load.Processes[0].Locker.Mutex("marker").TryLock(context.Background()); err == nil {
				_ = lease.Unlock(context.Background())
			}
			fields = x.marker(s)
			return fields != nil
		})
		fields[2] = fmt.Sprint(time.Now().Add(-time.Hour).UnixMilli())
		s.Do("set", markerKey, strings.Join(fields, " "))
	}
}

// findBlank notes which nodes are blank, in the sense of the restart guard's guarantee. All must be running.
func (x *torture) findBlank() {
	x.blank = map[*rig.Server]bool{}
	for _, s := range x.fleet.Servers {
		born := time.Now().UnixMilli()
		if fields := x.marker(s); fields != nil {
			var err error
			born, err = strconv.ParseInt(fields[2], 10, 64)
			require.NoError(x.t, err)
		}
		if time.Since(time.UnixMilli(born+1)) <= tortureBlank {
			x.blank[s] = true
		}
	}
}

func (x *torture) pause(limit time.Duration) { time.Sleep(time.Duration(x.rand.Int64N(int64(limit)))) }

// tortureFault starts a fault at node i, and returns what ends it.
type tortureFault func(i int) (heal func())

// round makes one ambush and each other fault once, up to three at a time and each at a node of its own.
func (x *torture) round() {
	x.ambush()
	faults := []tortureFault{
		x.loseData, x.loseData, x.snapshot, x.freeze, x.isolate,
		x.onLinks("links refusing", tortureState(proxy.Refusing)),
		x.onLinks("links stalled", tortureState(proxy.Stalled)),
		x.onLinks("links cut", tortureState(proxy.Blackhole)),
		x.onLinks("late deliveries", (*proxy.Proxy).HoldOpen),
		x.onLinks("links delayed", func(link *proxy.Proxy) func() {
			link.Delay(time.Duration(x.rand.Int64N(int64(tortureTTL / 4))))
			return func() { link.Delay(0) }
		}),
		x.onLinks("links without messages", func(link *proxy.Proxy) func() {
			link.DropMessages(true)
			return func() { link.DropMessages(false) }
		}),
		x.onLinks("replies dropped", func(link *proxy.Proxy) func() {
			link.DropReplyTo("evalsha")
			return func() {}
		}),
	}
	x.rand.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for len(faults) > 0 {
		x.findBlank()
		var heals []func()
		for _, i := range x.rand.Perm(tortureNodes)[:min(1+x.rand.IntN(3), len(faults))] {
			heals, faults = append(heals, faults[0](i)), faults[1:]
		}
		x.pause(2 * tortureTTL)
		for _, heal := range heals {
			heal()
		}
		x.pause(tortureTTL / 3)
	}
}

// ambush is the textbook case: two halves of the processes reach majorities that share one node, and that node forgets.
func (x *torture) ambush() {
	x.findBlank()
	x.faults["ambushes"]++
	order := x.rand.Perm(tortureNodes)
	for p, links := range x.links {
		for _, i := range order[1+p%2*2:][:2] {
			links[i].Set(proxy.Refusing)
		}
	}
	time.Sleep(tortureTTL) // older leases have more than a bare majority
	x.loseData(order[0])()
	time.Sleep(tortureTTL)
	for _, links := range x.links {
		links.Set(proxy.Open)
	}
}

// loseData makes a node forget. To stay within the guarantee it only freezes it, if a majority would be blank.
func (x *torture) loseData(i int) (heal func()) {
	s, kind := x.fleet.Servers[i], x.rand.IntN(3)
	if !x.blank[s] && len(x.blank) >= tortureNodes/2 {
		return x.freeze(i)
	}
	x.blank[s] = true
	switch kind {
	case 0:
		x.faults["flushes"]++
		s.Flush()
		return func() {}
	case 1:
		x.faults["empty restarts"]++
		s.Kill()
		x.saved[s] = false
		return s.Restart
	}
	if !x.saved[s] {
		x.snapshot(i)
	}
	x.faults["restarts from a snapshot"]++
	s.Kill()
	return s.Restore
}

func (x *torture) snapshot(i int) (heal func()) {
	x.fleet.Servers[i].Snapshot()
	x.saved[x.fleet.Servers[i]] = true
	return func() {}
}

func (x *torture) freeze(i int) (heal func()) {
	x.faults["freezes"]++
	x.fleet.Servers[i].Freeze()
	return x.fleet.Servers[i].Thaw
}

// isolate cuts one process off from all nodes.
func (x *torture) isolate(int) (heal func()) {
	x.faults["processes cut off"]++
	links := x.links[x.rand.IntN(len(x.links))]
	links.Set([]proxy.State{proxy.Refusing, proxy.Stalled, proxy.Blackhole}[x.rand.IntN(3)])
	return func() { links.Set(proxy.Open) }
}

// onLinks returns a fault that strikes the links of some processes to one node.
func (x *torture) onLinks(kind string, strike func(*proxy.Proxy) (heal func())) tortureFault {
	return func(i int) func() {
		var heals []func()
		for _, p := range x.rand.Perm(len(x.links))[:1+x.rand.IntN(len(x.links))] {
			x.faults[kind]++
			heals = append(heals, strike(x.links[p][i]))
		}
		return func() {
			for _, heal := range heals {
				heal()
			}
		}
	}
}

func tortureState(state proxy.State) func(*proxy.Proxy) func() {
	return func(link *proxy.Proxy) func() {
		link.Set(state)
		return func() { link.Set(proxy.Open) }
	}
}
