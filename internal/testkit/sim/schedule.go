package sim

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// schedule is the course of one run: rounds of work, each with its faults, and a lull after each.
type schedule struct {
	*world
	load  *workload.Workload
	plan  dice
	first []*process // those that are there from the start
	// hasIdler makes the last of them sit out most storms, so that what it knows of the servers is out of date.
	hasIdler bool
}

func newSchedule(w *world, d dice) *schedule {
	s := &schedule{world: w, plan: d, load: &workload.Workload{
		Names: []string{"a", "b"}[:pick(d, 1, 1, 2)], Slots: pick(d, 1, 2, 2, 3), TTL: w.ttl, LongestTTL: w.longest,
		Start: w.start, FakeClock: true, OnHold: w.onHold,
	}}
	for range pick(d, 2, 3, 3, 4) {
		p := w.join(d.fork())
		s.first, s.load.Processes = append(s.first, p), append(s.load.Processes, &p.Process)
	}
	s.hasIdler = len(s.first) > 2 && w.single && d.chance(0.5)
	return s
}

func (s *schedule) run() {
	stop := make(chan struct{})
	defer close(stop)
	go s.turn(stop)

	if s.plan.chance(0.8) {
		s.warmUp()
	}
	storms := pick(s.plan, 1, 1, 1, 1, 1, 2)
	if s.single {
		storms += 3 // they cost less
	}
	for range storms {
		s.harshRound()
	}
	if s.jumps {
		s.settle() // a Locker that has been idle sees a jump only now
	}
	switch s.plan.IntN(11) {
	case 0, 1:
		s.calmRound()
	case 2, 3, 4, 5:
		s.gentleRound()
	case 6, 7:
		s.rollingRestart()
	case 8:
		s.silentSubscriptionDrill()
	case 9:
		s.fairnessDrill()
	case 10:
		s.crashedHolderDrill()
	}
	s.closing.Wait()
	for _, p := range s.processes {
		_ = p.Locker.Close()
	}
	time.Sleep(s.lull())
}

// warmUp makes the deployment one that is no longer new, as only that may lose data.
func (s *schedule) warmUp() {
	processes := s.first[:1]
	if s.single || s.jumps {
		processes = s.first // each must know the marker, or the time
	}
	s.work(processes, workload.Mix{Faults: workload.None}, 1, 1)
	s.rest()
}

// harshRound checks safety in a storm, and that every waiter is served after it.
func (s *schedule) harshRound() {
	length := s.ttl/2 + s.plan.upTo(3*s.ttl)
	if s.keys == equalLongKeys {
		length += s.quarantine // for copies to fall within it
	}
	s.do(func() { s.brew(length) })
	calm := time.After(length)
	mix, busy := s.mix(workload.Harsh), s.first
	var latecomers sync.WaitGroup
	if d := s.plan.fork(); d.chance(0.4) {
		latecomers.Go(func() {
			s.awaitUpheaval(d, length)
			s.startNewProcess(d, mix)
		})
	}
	if d := s.plan.fork(); s.hasIdler {
		idler := busy[len(busy)-1]
		busy = busy[:len(busy)-1]
		latecomers.Go(func() {
			s.awaitUpheaval(d, length)
			if d.chance(0.5) {
				s.call(idler, mix, d, 1)
			}
		})
	}
	s.work(busy, mix, pick(s.plan, 1, 1, 3), 2)
	latecomers.Wait()
	<-calm
	s.rest()
}

// awaitUpheaval returns when a node has just lost data, or after limit.
func (s *schedule) awaitUpheaval(d dice, limit time.Duration) {
	var upheaval chan struct{}
	s.do(func() { upheaval = s.upheaval })
	select {
	case <-upheaval:
		time.Sleep(d.skewed(s.ttl / 4))
	case <-time.After(limit):
	}
}

// startNewProcess lets a process that has seen nothing join a storm. It can know neither that blank servers are not new,
// nor that a clock has jumped. In those cases it keeps to a name of its own, and the others must not follow its lead.
func (s *schedule) startNewProcess(d dice, mix workload.Mix) {
	var p *process
	var misled bool
	s.do(func() {
		misled = s.blackedOut || slices.ContainsFunc(s.nodes, func(n *node) bool {
			_, marked := n.master.items[markerKey]
			return s.single && !marked || time.Since(n.jumped) < s.lull()
		})
		p = s.join(d.fork())
		p.joinedLate, p.stopped = true, misled // it counts for nothing in the choice of faults
		s.fault("new processes", p.Name)
	})
	if !misled {
		s.call(p, mix, d, 1)
		return
	}
	if lease, err := p.Locker.Mutex(p.Name).TryLock(context.Background()); err == nil {
		_ = lease.Unlock(context.Background())
	}
	_ = p.Locker.Close()
}

// calmRound checks that releases and withdrawals clean up: nothing has the time to expire.
func (s *schedule) calmRound() {
	if !s.single {
		s.settle() // or a copy could leave a key on one node
	}
	mix := workload.Mix{Read: 0.3, Multi: 0.3, Try: 0.2, Cancel: 0.2, MinHold: 0.2, Abort: 1, Faults: workload.None}
	s.work(s.first, mix, 1, 1)
	time.Sleep(s.ttl / 2)
	s.do(func() { s.checkEmpty("after a calm round") })
}

// mix chooses what the callers of a round do.
func (s *schedule) mix(faults workload.Faults) workload.Mix {
	d := s.plan
	share := func() float64 { return pick(d, 0, 0, 0.3, 0.7) }
	mix := workload.Mix{
		Read: share(), Multi: share(), Try: share() / 2, Cancel: share() / 2, Long: pick(d, 0, 0.2, 0.6), Extend: share(),
		Abort: share(), Faults: faults,
	}
	if d.chance(0.3) {
		mix.Slot, mix.Any = pick(d, 0, 0.5, 1), pick(d, 0.3, 1)
	}
	if s.fences {
		mix.Fence = pick(d, 0, 0.5, 1)
	}
	if s.keys != renewedKeys {
		mix.Fixed, mix.MinHold, mix.MaxHold, mix.Detach = share()/4, share()/2, share()/4, share()
	}
	// ForceUnlock ends a long lease only if its holder renews.
	if s.quarantine > 0 && (s.keys == shortKeys && faults == workload.Harsh || s.keys == renewedKeys && faults == workload.None) {
		mix.Force = pick(d, 0, 0, 0.5)
	}
	return mix
}

// work gives the first process so many callers, and the others one. It returns when each has had its turns.
func (s *schedule) work(processes []*process, mix workload.Mix, callers, turns int) {
	var running sync.WaitGroup
	for _, p := range processes {
		for range callers {
			d := s.plan.fork()
			running.Go(func() { s.call(p, mix, d, turns) })
		}
		callers = 1
	}
	running.Wait()
}

// call is one caller of p.
func (s *schedule) call(p *process, mix workload.Mix, d dice, turns int) {
	ctx, cancel := context.WithTimeout(context.Background(), s.patience())
	defer cancel()
	caller := workload.Caller{Workload: s.load, Process: &p.Process, Mix: mix, Rand: d.Rand}
	for range turns {
		time.Sleep(d.skewed(s.ttl))
		if err := caller.Turn(ctx); err != nil {
			s.do(func() { s.failf("a waiter of %s never got the lock: %v", p.Name, err) })
		}
	}
}

// survivors returns the first processes that still run.
func (s *schedule) survivors() (running []*process) {
	s.do(func() { running = slices.DeleteFunc(slices.Clone(s.first), func(p *process) bool { return p.stopped }) })
	return running
}

// rest lets a lull pass, after which nothing may be left.
func (s *schedule) rest() {
	time.Sleep(s.lull())
	s.do(func() {
		s.checkEmpty("after a lull")
		s.checkIdle("after a lull")
		s.late, s.blackedOut = nil, false
		for _, n := range s.nodes {
			n.master.snapshot, n.forgotten = maps.Clone(n.master.items), nil
		}
	})
}
