package sim

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// gentleRound checks that no lease is lost to a fault that leaves its holder time to renew, or to no fault at all.
func (s *schedule) gentleRound() {
	if !s.roomToRetry() || s.plan.chance(0.2) {
		if !s.single {
			s.settle() // or a copy could meet a split vote, and revoke its winner
		}
		mix := s.mix(workload.None)
		if s.keys != renewedKeys {
			mix.Detach = 0.7
		}
		s.work(s.first, mix, pick(s.plan, 1, 3), 1)
		return
	}
	s.settle()
	mix := s.mix(workload.Gentle)
	mix.Long, mix.Detach = 1, 0
	struck := make(chan struct{})
	s.do(func() {
		s.after(s.dice.upTo(s.ttl), func() {
			s.strikeGently()
			close(struck)
		})
	})
	s.work(s.first, mix, 1, 1)
	<-struck
}

// settle lets every process lock once, and again when all quarantines are over.
func (s *schedule) settle() {
	for range 2 {
		s.work(s.first, workload.Mix{}, 1, 1)
		time.Sleep(s.longest + s.nodeTimeout)
	}
}

// strikeGently makes one fault that must cost no lease.
func (w *world) strikeGently() {
	d, n := w.dice, pick(w.dice, w.nodes...)
	everybody := func(fault func(*process)) func() {
		return func() {
			for _, p := range w.processes {
				fault(p)
			}
		}
	}
	faults := []func(){
		everybody(w.dropConnections),
		everybody(func(p *process) { w.slowAnswers(p, w.nodeTimeout+d.upTo(w.nodeTimeout/2), 2*w.ttl) }),
		everybody(func(p *process) { w.slowHandshakes(p, w.nodeTimeout+d.upTo(2*w.nodeTimeout), 2*w.ttl) }),
	}
	if w.evicts {
		evict := func() {
			for _, n := range w.nodes {
				w.evict(n)
			}
		}
		faults = append(faults, evict, evict)
	}
	if w.single && w.replicas == 0 && w.mayLoseData(n) && w.quarantine > 0 {
		wipe := func() { w.wipe(n, pick(d, flush, restart), d.upTo(w.ttl/10)) }
		faults = append(faults, wipe, wipe, wipe)
	}
	if w.replicas > 0 && w.quarantine > 0 {
		moved := func() { w.failOver(n, movedAddress) }
		faults = append(faults, moved, moved, moved)
	}
	if w.replicas > 0 && w.quarantine > 0 && w.ttl >= 10*sentinelLag {
		faults = append(faults, func() { w.failOver(n, crashFailover) }, func() { w.failOver(n, sentinelFailover) })
	}
	w.faults["gentle faults"]++
	pick(d, faults...)()
}

// rollingRestart restarts each node of a quorum as soon as no node is blank, while callers hold long keys.
func (s *schedule) rollingRestart() {
	if len(s.nodes) < 3 || !s.losesData {
		return
	}
	mix := s.mix(workload.Harsh)
	mix.Long, mix.Force = 1, 0
	var work sync.WaitGroup
	ctx, done := context.WithCancel(context.Background())
	d := s.plan.fork()
	work.Go(func() {
		defer done()
		s.work(s.first, mix, 1, 1)
	})
	for next := 0; next < len(s.nodes) && ctx.Err() == nil; time.Sleep(d.upTo(s.ttl / 4)) {
		s.do(func() {
			if len(s.holds) == 0 || slices.ContainsFunc(s.nodes, (*node).blank) {
				return
			}
			s.wipe(s.nodes[next], restart, d.skewed(s.ttl/8))
			next++
			if next == len(s.nodes) {
				s.faults["rolling restarts"]++
			}
		})
	}
	work.Wait()
}

// silentSubscriptionDrill checks that a waiter replaces a subscription that has died unnoticed.
func (s *schedule) silentSubscriptionDrill() {
	const allowed = 5 * time.Second
	s.settle()
	survivors := s.survivors()
	if len(survivors) < 2 {
		return
	}
	holder, waiter := survivors[0], survivors[1]
	ctx, cancel := context.WithTimeout(context.Background(), s.patience())
	defer cancel()
	lease, err := holder.Locker.Mutex("drill").Lock(ctx)
	if err != nil {
		s.do(func() { s.failf("%s never got a free lock: %v", holder.Name, err) })
		return
	}
	var waiting sync.WaitGroup
	waiting.Go(func() {
		if lease, err := waiter.Locker.Mutex("drill").Lock(ctx); err == nil {
			_ = lease.Unlock(ctx)
		}
	})
	time.Sleep(time.Second)
	s.do(func() { s.dropSubscriptions(waiter) })
	time.Sleep(allowed)
	s.do(func() {
		s.seen["subscriptions replaced"]++
		// It needs none where it has a partial grant.
		live := 0
		for _, l := range waiter.links {
			if slices.ContainsFunc(l.subscriptions, func(sub *subscription) bool { return !sub.silent }) {
				live++
			}
		}
		if live < quorum.Majority(len(s.nodes)) {
			s.failf("after %v, %s has replaced only %d subscriptions", allowed, waiter.Name, live)
		}
	})
	_ = lease.Unlock(ctx)
	waiting.Wait()
}
