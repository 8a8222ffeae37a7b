//go:build unix

package torture

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/internal/testkit/workload"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const (
	ttl        = 300 * time.Millisecond
	quarantine = 450 * time.Millisecond
	longTTL    = 3 * quarantine
	processes  = 4
)

// deployment is the servers of a test.
type deployment struct {
	nodes    int
	replicas int  // of the only node
	evicts   bool // keys with a TTL, once evict has filled a server
	clocks   bool // can be stepped
	longKeys bool // half of the processes have a TTL above the quarantine, and MinHold and Extend go above it too
}

// torture is Lockers on real servers, and what breaks them.
type torture struct {
	deployment
	t          *testing.T
	rand       *rand.Rand
	quarantine time.Duration
	masters    []*rig.Server // by node
	followers  []*rig.Server
	links      []rig.Links // by process
	load       *workload.Workload

	faults    workload.Counts
	losses    int // faults that took keys away
	failovers int
	settled   map[*rig.Server]time.Time // when its marker was first seen founded or copied
	saved     map[*rig.Server]bool      // it has a snapshot
	ahead     map[*rig.Server]time.Duration
}

// repeat runs round once, and then for as long as QUORLOCK_TORTURE says.
func repeat(t *testing.T, round func()) {
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("QUORLOCK_TORTURE"), "0s"))
	require.NoError(t, err, "QUORLOCK_TORTURE")
	end := time.Now().Add(duration)
	round()
	for time.Now().Before(end) {
		round()
	}
}

// newTorture starts the servers, and the processes with opts. Each has locked once, so none is new to the servers.
func newTorture(t *testing.T, dep deployment, quarantine time.Duration, opts ...quorlock.Option) *torture {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("QUORLOCK_TORTURE_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	require.NoError(t, err, "QUORLOCK_TORTURE_SEED")
	t.Logf("QUORLOCK_TORTURE_SEED=%d", seed)
	x := &torture{
		deployment: dep, t: t, rand: rand.New(rand.NewPCG(seed, 0)), quarantine: quarantine, faults: workload.Counts{},
		settled: map[*rig.Server]time.Time{}, saved: map[*rig.Server]bool{}, ahead: map[*rig.Server]time.Duration{},
		load: &workload.Workload{
			Names: []string{"a", "b", "c"}, Slots: 2, TTL: ttl, LongestTTL: max(quarantine, ttl), Start: time.Now(),
		},
	}
	x.failovers = x.rand.IntN(3)
	if dep.longKeys {
		x.load.LongestTTL = longTTL
	}
	for range dep.nodes {
		x.masters = append(x.masters, x.startServer())
	}
	for range dep.replicas {
		replica := x.startServer()
		follow(replica, x.masters[0])
		x.followers = append(x.followers, replica)
	}
	x.awaitReplicas()
	for i := range processes {
		x.startProcess(i, opts)
	}
	x.awaitNoneBlank()
	return x
}

func (x *torture) startServer() *rig.Server {
	var args []string
	if x.evicts {
		// This policy takes the locks before the filler, whose TTL is longer.
		// Valkey's default backlog alone would fill that memory.
		args = []string{"--maxmemory", "6mb", "--maxmemory-policy", "volatile-ttl", "--repl-backlog-size", "1mb"}
	}
	if x.clocks {
		return rig.StartWithClock(x.t, args...)
	}
	return rig.Start(x.t, args...)
}

func (x *torture) startProcess(i int, opts []quorlock.Option) {
	p := &workload.Process{Name: fmt.Sprint("p", i), TTL: ttl}
	all := []quorlock.Option{redlock.WithQuarantine(x.quarantine)}
	if x.nodes == 1 {
		all = []quorlock.Option{single.WithQuarantine(x.quarantine)}
	}
	if x.longKeys {
		// A node that is only short of CPU must not count as unreachable.
		all = append(all, quorlock.WithNodeTimeout(2*time.Second))
	}
	if x.longKeys && i%2 == 0 {
		p.TTL = longTTL
	}
	all = append(all, quorlock.WithTTL(p.TTL))
	process := rig.FleetOf(x.t, x.masters...).Process(append(all, opts...)...)
	p.Locker = process.Locker
	x.links, x.load.Processes = append(x.links, process.Links), append(x.load.Processes, p)
	x.touch(p)
}

// touch locks and unlocks a name of its own.
func (x *torture) touch(p *workload.Process) {
	ctx, cancel := context.WithTimeout(x.t.Context(), rig.Patience)
	defer cancel()
	lease, err := p.Locker.Mutex("touch").Lock(ctx)
	require.NoError(x.t, err)
	_ = lease.Unlock(ctx)
}

// startCallers runs two callers in each process. After stop, each must get the lock that it is waiting for.
func (x *torture) startCallers(mix workload.Mix) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var stopping atomic.Bool
	var callers sync.WaitGroup
	for i := range 2 * processes {
		random := rand.New(rand.NewPCG(x.rand.Uint64(), 0))
		caller := workload.Caller{Workload: x.load, Process: x.load.Processes[i/2], Mix: mix, Rand: random}
		callers.Go(func() {
			for !stopping.Load() {
				assert.NoError(x.t, caller.Turn(ctx), "a waiter never got the lock")
				time.Sleep(time.Duration(caller.Rand.Int64N(int64(ttl / 10))))
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		defer time.AfterFunc(2*rig.Patience, cancel).Stop()
		callers.Wait()
		cancel()
	}
	x.t.Cleanup(stop)
	return stop
}

// awaitGrants waits until locking goes on.
func (x *torture) awaitGrants() {
	before := x.load.Counts()["grants"]
	rig.Eventually(x.t, "new grants", func() bool { return x.load.Counts()["grants"] > before+30 })
}

func (x *torture) upTo(limit time.Duration) time.Duration {
	return time.Duration(x.rand.Int64N(int64(limit)))
}
