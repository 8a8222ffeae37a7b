// Package sim runs real Lockers and their real Lua against simulated servers and links, on a fake clock.
//
// A seed decides a schedule: the nodes and their clocks, what each caller does, and every fault. It does not decide the
// library's own jitter and tokens, or the order of goroutines within one instant, so a replay may need several runs.
package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

const (
	ttl         = 300 * time.Millisecond
	nodeTimeout = ttl / 3
	longestTTL  = 2 * ttl
	maxDrift    = 0.0099  // the default margin is 1%
	latest      = 4 * ttl // how long after its original a copy of a packet can come
	// patience is how long after a storm the last waiter must have been served.
	patience = 20 * time.Second
	// lull outlasts every packet and key of a storm, and the time for which a node is blank.
	lull = 12 * time.Second
)

// Open makes a Locker on the given nodes. A quarantine of 0 turns the restart guard off.
type Open func(nodes []node.Transport, quarantine time.Duration, opts ...quorlock.Option) (*quorlock.Locker, error)

// Simulator runs one schedule at a time.
type Simulator struct {
	open  Open
	guard bool
	lua   *interpreter
}

// New returns a Simulator whose Lockers have the restart guard on or off.
func New(open Open, guard bool) *Simulator {
	return &Simulator{open: open, guard: guard, lua: newInterpreter()}
}

// Report is what came of a schedule.
type Report struct {
	Err           error // the broken promises
	Nodes         int
	Calls, Faults workload.Counts
	Story         func() string // every command, fault and lease
}

// Run runs the schedule of seed.
func (sim *Simulator) Run(t *testing.T, seed uint64) (report Report) {
	defer func() {
		// This is how synctest reports goroutines that never end.
		if cause := recover(); cause != nil {
			report.Err = errors.Join(report.Err, fmt.Errorf("%v", cause))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		w := sim.newWorld(d.fork())
		report = Report{Nodes: len(w.servers), Faults: w.faults, Story: w.story}
		load := &workload.Workload{
			Names: []string{"a", "b"}[:pick(d, 1, 1, 2)], TTL: ttl, LongestTTL: max(w.quarantine, ttl),
			Start: w.start, OnHold: w.onHold,
		}
		for range pick(d, 2, 3, 3, 4) {
			p, err := sim.join(w, d.fork())
			if report.Err = err; err != nil {
				return
			}
			load.Processes = append(load.Processes, &p.Process)
		}
		(&schedule{w, load, d}).run()
		w.do(func() {
			report.Calls, report.Err = workload.Counts{"local handovers": w.passed}, errors.Join(load.Check(), w.failure)
		})
		report.Calls.Add(load.Counts())
	})
	return report
}

func (sim *Simulator) newWorld(d dice) *world {
	w := &world{
		start: time.Now(), lua: sim.lua, dice: d, changed: make(chan struct{}, 1),
		owners: map[string]*process{}, faults: workload.Counts{},
	}
	nodes := pick(d, 1, 2, 3, 3, 3, 3, 3, 4, 5, 5)
	// One node without the guard stands in for the single backend.
	if quarantine := pick(d, ttl, longestTTL); sim.guard && (nodes > 1 || d.chance(0.3)) {
		w.quarantine = quarantine
	}
	for i := range nodes {
		// Fences need clocks that differ by less than the quarantine, drift included.
		s := &server{world: w, name: fmt.Sprint("n", i), offset: d.upTo(ttl / 2), drift: pick(d, -maxDrift, 0, maxDrift)}
		s.boot(nil)
		w.servers = append(w.servers, s)
	}
	return w
}

// join adds a process to w.
func (sim *Simulator) join(w *world, d dice) (p *process, err error) {
	p = &process{Process: workload.Process{Name: fmt.Sprint("p", len(w.processes))}}
	var nodes []node.Transport
	for _, s := range w.servers {
		latency := time.Duration(pick(d, 1, 1, 2, 8)) * time.Millisecond
		l := &link{world: w, process: p, server: s, dice: d.fork(), latency: latency}
		p.links, nodes = append(p.links, l), append(nodes, l)
	}
	w.processes = append(w.processes, p)
	backoff := quorlock.ConstantBackoff(ttl/15 + d.upTo(pick(d, ttl/3, ttl, 2*ttl)))
	p.Locker, err = sim.open(nodes, w.quarantine, quorlock.WithTTL(ttl), quorlock.WithNodeTimeout(nodeTimeout),
		quorlock.WithBackoff(backoff), quorlock.WithHolder(p.Name))
	return p, err
}

// schedule is the course of one run.
type schedule struct {
	*world
	load *workload.Workload
	plan dice
}

func (s *schedule) run() {
	stop := make(chan struct{})
	defer close(stop)
	go s.turn(stop)

	// Only a deployment that is no longer new may lose data.
	if s.plan.chance(0.8) {
		s.work(s.processes[:1], workload.Mix{}, 1, 1)
		s.rest()
	}
	for range pick(s.plan, 1, 1, 1, 1, 1, 2) {
		length := ttl/2 + s.plan.upTo(3*ttl)
		s.do(func() { s.brew(length) })
		calm := time.After(length)
		s.work(s.processes, s.mix(), pick(s.plan, 1, 1, 3), 2)
		<-calm
		s.rest()
	}
	if s.plan.chance(0.2) {
		// Without faults, releases and withdrawals must clean up: nothing has the time to expire.
		s.work(s.processes, workload.Mix{Read: 0.3, Multi: 0.3, Try: 0.2, Cancel: 0.2}, 1, 1)
		time.Sleep(ttl / 4)
		s.do(func() { s.checkEmpty("after a calm round") })
	}
	s.closing.Wait()
	for _, p := range s.processes {
		_ = p.Locker.Close()
	}
	time.Sleep(lull)
}

func (s *schedule) mix() workload.Mix {
	share := func() float64 { return pick(s.plan, 0, 0, 0.3, 0.7) }
	return workload.Mix{
		Read: share(), Multi: share(), Try: share() / 2, Cancel: share() / 2, Terms: share() / 2,
		Long: pick(s.plan, 0, 0.2, 0.6), Fence: pick(s.plan, 0, 0.5, 1), Extend: share(), Detach: share(),
	}
}

// work gives the first process so many callers, and the others one. It returns when each has had its turns.
func (s *schedule) work(processes []*process, mix workload.Mix, callers, turns int) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var running sync.WaitGroup
	for _, p := range processes {
		for range callers {
			d := s.plan.fork()
			caller := workload.Caller{Workload: s.load, Process: &p.Process, Mix: mix, Rand: d.Rand}
			running.Go(func() {
				for range turns {
					time.Sleep(d.skewed(ttl))
					if err := caller.Turn(ctx); err != nil {
						s.do(func() { s.failf("a waiter of %s never got the lock: %v", p.Name, err) })
					}
				}
			})
		}
		callers = 1
	}
	running.Wait()
}

// rest lets a lull pass, after which nothing may be left.
func (s *schedule) rest() {
	time.Sleep(lull)
	s.do(func() {
		s.checkEmpty("after a lull")
		for _, server := range s.servers {
			server.snapshot = maps.Clone(server.items)
		}
	})
}
