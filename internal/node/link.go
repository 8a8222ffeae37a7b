package node

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
)

const (
	maxBatch   = 512 // ops; a script's MGET must fit on Lua's stack
	ampleBatch = 64  // ops; gathering more gains less than it loses in overlap with the server
	maxFlights = 10  // batches in flight, apart from one of renewals
	fewFlights = 2   // the same for a failing server, or a near one, where larger batches gain more than overlap

	near = 500 * time.Microsecond // a round trip

	// A link that has heard nothing for stallAfter, or is farBehind, sheds obsolete ops whenever shedAbove more have piled up.
	stallAfter = 50 * time.Millisecond
	farBehind  = 1 << 14
	shedAbove  = 1024
)

// link sends one server's ops in batches, on a few connections of its own. An idle link sends at once: ops gather while
// others are in flight.
type link struct {
	node      *Node
	server    driver.Node
	addr      string
	guard     guard
	failing   atomic.Bool
	timingOut atomic.Bool  // it fails by silence, and not by hanging up or refusing
	crossSlot atomic.Bool  // it has answered CROSSSLOT
	noScript  atomic.Bool  // it has answered NOSCRIPT, maybe too late for that op to be sent again
	tested    atomic.Value // the run id for which the survey has tested whether the link is direct
	replicas  replicaHints

	mu        sync.Mutex
	renewals  opList // they go first
	others    opList
	busy      map[uint64]*Op // the first op of each key in flight, by hash; later ones wait behind its flight
	conns     []*conn        // all, whatever they are doing
	idle      []*conn        // the latest last
	flights   int            // those that are not late
	awake     int            // workers on their way to take a batch
	gathering int            // those of them that are yielding to callers
	dialing   *conn          // the dial that is not late, or nil
	dialWait  time.Duration  // from a failed dial to the next
	nextDial  time.Time
	heard     time.Time     // when the server last answered
	took      time.Duration // how long that answer took
	near      bool
	lone      bool // the last batch was a single op, and no other was in flight; it was answered, by a near server
	shedAt    int
	timer     *time.Timer
	armed     time.Time     // the deadline that timer is set for
	fires     time.Time     // when it is to go off
	drained   chan struct{} // closed when no connection is left, for Close
}

func newLink(n *Node, server driver.Node, addr string) *link {
	l := &link{node: n, server: server, addr: addr, busy: map[uint64]*Op{}, shedAt: shedAbove}
	l.guard.link = l
	return l
}

func (l *link) lane(op *Op) *opList {
	if op.Kind == Renew {
		return &l.renewals
	}
	return &l.others
}

func (l *link) backlog() int { return l.renewals.len + l.others.len }

func (l *link) submit(op *Op, caller Caller) {
	l.mu.Lock()
	l.lane(op).push(op)
	l.arm(op.Sent.Add(op.Timeouts.Usual))
	if caller != nil && l.lone && l.backlog() == 1 && l.flights == 0 && l.awake == 0 && len(l.idle) > 0 {
		l.flyAsCaller(caller, op.Sent)
		l.mu.Unlock()
		return
	}
	shed := l.shed()
	l.dispatch()
	l.mu.Unlock()
	l.node.fail(l.addr, errSkipped, shed...)
}

// hasRoom reports whether another batch may leave now. Renewals have room for one more, so that they never wait for
// other work.
func (l *link) hasRoom() bool {
	limit := maxFlights
	switch {
	case !l.guard.fresh.Load():
		limit = 1 // that one finds out what the others need to know
	case l.near || l.failing.Load():
		limit = fewFlights
	}
	if l.renewals.len > 0 {
		limit++
	}
	return l.backlog() > 0 && l.flights < limit
}

// trails reports whether a few ops wait behind a flight that the other nodes have decided already. They are likely to be
// decided without this node too, so they go together when that flight is back, or has stalled.
func (l *link) trails() bool {
	if !l.near || l.flights == 0 || l.renewals.len > 0 || l.others.len >= ampleBatch || time.Since(l.heard) >= stallAfter {
		return false
	}
	awaited := func(c *conn) bool { return len(c.ops) > 0 && !c.ops[len(c.ops)-1].Obsolete.Load() }
	return !slices.ContainsFunc(l.conns, awaited)
}

// dispatch makes sure that a connection is coming, if there is work and room for it.
func (l *link) dispatch() {
	coming := l.awake
	if l.renewals.len > 0 {
		coming -= l.gathering
	}
	switch {
	case coming > 0 || !l.hasRoom():
	case l.trails():
		l.arm(l.heard.Add(stallAfter))
	case len(l.idle) > 0:
		l.awake++
		l.popIdle().wake <- struct{}{}
	case l.dialing != nil:
	case time.Now().Before(l.nextDial):
		l.arm(l.nextDial)
	default:
		l.dial()
	}
}

func (l *link) popIdle() *conn {
	last := len(l.idle) - 1
	c := l.idle[last]
	l.idle[last] = nil
	l.idle = l.idle[:last]
	return c
}

// take gives c the ops that may go now, and reports whether there were any.
func (l *link) take(c *conn) bool {
	if !l.hasRoom() {
		return false
	}
	for len(c.ops) < maxBatch && l.backlog() > 0 {
		op := l.renewals.pop()
		if op == nil {
			op = l.others.pop()
		}
		switch first := l.busy[op.hash]; {
		case first == nil:
			l.busy[op.hash] = op
			op.conn = c
		case first.conn == c:
			// Only the script keeps ops in order.
			first.scripted = true
			op.scripted = true
		default:
			first.conn.behind.push(op)
			continue
		}
		c.ops = append(c.ops, op)
	}
	return len(c.ops) > 0
}

// unblock lets later ops on op's key go.
func (l *link) unblock(op *Op) {
	if op.conn != nil {
		delete(l.busy, op.hash)
		op.conn = nil
	}
}

// requeue puts ops back at the front of their lanes.
func (l *link) requeue(ops *opList) {
	var renewals, others opList
	for op := ops.pop(); op != nil; op = ops.pop() {
		if op.Kind == Renew {
			renewals.push(op)
		} else {
			others.push(op)
		}
	}
	l.renewals.prepend(&renewals)
	l.others.prepend(&others)
}

// extract takes the ops that pass a test out of both lanes.
func (l *link) extract(test func(*Op) bool) []*Op {
	return slices.Concat(l.renewals.extract(test), l.others.extract(test))
}

// shed returns the obsolete ops of a link that is not keeping up, which would otherwise pile up at the rate of the
// healthy nodes.
func (l *link) shed() []*Op {
	if l.backlog() < l.shedAt {
		l.shedAt = min(l.shedAt, l.backlog()+shedAbove)
		return nil
	}
	var shed []*Op
	if l.failing.Load() || l.backlog() > farBehind || time.Since(l.heard) > stallAfter {
		shed = l.extract((*Op).obsolete)
	}
	l.shedAt = l.backlog() + max(shedAbove, l.backlog()/2)
	return shed
}

// setFault records whether the server answers.
func (l *link) setFault(err error) {
	if timingOut := errors.Is(err, errTimeout); l.timingOut.Load() != timingOut {
		l.timingOut.Store(timingOut)
	}
	failing := err != nil
	if l.failing.Load() == failing || l.failing.Swap(failing) == failing {
		return
	}
	if failing {
		err = Presentable(err)
	}
	l.node.notify(l.addr, err)
}

// drain closes the idle connections, and waits until deadline for the others.
func (l *link) drain(deadline time.Time) {
	drained := make(chan struct{})
	l.mu.Lock()
	l.drained = drained
	l.closeIdle(time.Now())
	obsolete := l.extract(func(op *Op) bool { return op.obsolete() || op.Kind == Release && op.Trace.blank() })
	l.noteDrained()
	l.mu.Unlock()
	l.node.fail(l.addr, errSkipped, obsolete...)
	l.sweep(time.Now())
	await(drained, deadline)
}

func (l *link) noteDrained() {
	if l.drained != nil && len(l.conns) == 0 && l.backlog() == 0 {
		close(l.drained)
		l.drained = nil
	}
}
