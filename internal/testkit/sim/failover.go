package sim

import (
	"maps"
	"slices"
	"time"
)

const (
	// After SENTINEL FAILOVER, the other replicas and the address move within sentinelLag, and the old master takes writes
	// for up to oldMasterServes.
	sentinelLag     = time.Second
	oldMasterServes = 12 * time.Second
	// replicaGrace is what docs/guarantees.md adds to the quarantine after a promotion.
	replicaGrace = 5 * time.Second
)

// The kinds of failover.
const (
	crashFailover    = "failovers after a crash"
	sentinelFailover = "failovers with two masters"
	movedAddress     = "moved addresses" // the old master is demoted at once, and keeps its connections
)

// successors returns the replicas of n that may be promoted within the guarantee.
func (w *world) successors(n *node) []*server {
	return slices.DeleteFunc(slices.Clone(n.servers), func(s *server) bool {
		switch {
		case s == n.master, s.down:
			return true
		case w.mixed() && !countsReplicas(s): // as after a restart, a shorter TTL would get in
			return true
		case w.keys != shortKeys: // long keys rely on their copies
			return s.stream == nil || !s.stream.complete()
		case s.stream != nil && s.stream.complete():
			return false
		}
		_, marked := s.items[markerKey]
		return !marked && !w.allKnowMarker()
	})
}

// failOver promotes a replica of n, however far it lags.
func (w *world) failOver(n *node, kind string) {
	successors := w.successors(n)
	if n.failingOver || !w.losesData || len(successors) == 0 {
		return
	}
	if kind == sentinelFailover && !n.master.hadReplica {
		return // after a restart, nothing would show its clients that it has been replaced
	}
	d, old, next := w.dice, n.master, pick(w.dice, successors...)
	w.fault(kind, old.name+" to "+next.name)
	covered := time.Now().Add(w.quarantine + replicaGrace)
	if !countsReplicas(next) {
		covered = time.Now().Add(max(w.quarantine, w.longest) + replicaGrace)
	}
	n.covered = covered
	n.forget(old, covered)
	n.master, n.failingOver, n.lost = next, true, time.Now()
	next.unfollow(d.skewed(sentinelLag / 10))
	next.master, next.items = nil, maps.Clone(next.items)
	next.promotions++
	next.previousID, next.followed = next.newID(), true
	w.announceUpheaval()

	var lag, demotion time.Duration
	if kind != movedAddress {
		lag = sentinelLag
		demotion = lag + d.upTo(oldMasterServes-lag)
	}
	if kind == crashFailover {
		old.boot(old.snapshot)
		old.down = true
	}
	w.after(d.skewed(lag+64), func() { n.dialled = next })
	for _, s := range n.servers {
		if s == old || s == next {
			continue
		}
		if kind != sentinelFailover {
			s.unfollow(0)
		}
		w.after(d.upTo(lag+1), func() { s.follow(next, d.skewed(w.ttl)) })
	}
	w.after(demotion+100, func() {
		w.notef("%s is demoted", old.name)
		if kind != crashFailover {
			n.forget(old, covered)
		}
		n.failingOver, old.down = false, false
		old.follow(next, d.skewed(w.ttl))
		if kind != movedAddress {
			old.hangUp()
		}
	})
}

// troubleReplica makes a replica lag, or leave and load a snapshot when it is back.
func (w *world) troubleReplica(n *node) {
	s := pick(w.dice, n.servers...)
	if s.stream == nil || n.failingOver || w.storm.networkIsSafe {
		return
	}
	length := w.dice.upTo(2 * w.ttl)
	if w.dice.chance(0.6) {
		w.fault("lagging replicas", s.name)
		s.stream.due = s.stream.due.Add(max(time.Since(s.stream.due), 0) + length)
		return
	}
	w.fault("replicas that leave", s.name)
	w.reattach(s, length)
}

// reattach breaks the stream to s, which connects again after a while unless a failover has moved it.
func (w *world) reattach(s *server, away time.Duration) {
	s.unfollow(0)
	w.after(away, func() {
		if s.stream == nil && s.master == s.node.master {
			s.follow(s.master, w.dice.skewed(w.ttl))
		}
	})
}
