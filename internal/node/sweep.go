package node

import (
	"errors"
	"runtime"
	"time"
)

// One timer for each link enforces all its timeouts, whatever the client is doing, and closes idle connections.
//
// An op is timed only against the server's silence: in flight from the start of its round trip, and in the queue from the
// server's last answer to anybody.

const (
	// sweepGap is the least time between two sweeps.
	sweepGap = 2 * time.Millisecond
	// callerCheck is how often the link looks whether a caller that makes its own round trip has been cancelled.
	callerCheck = 10 * time.Millisecond
	// handshakeTrips is how many timeouts a new connection gets, as it takes several round trips to set one up.
	handshakeTrips = 3
	// maxLate bounds the connections that have timed out and are kept in case an answer still comes.
	maxLate = 8
	// maxCatchUp bounds the time that connections get to catch up after this process has stalled.
	maxCatchUp = time.Second
)

// errCallerLeft ends an op without an answer, as its caller has another reason to return.
var errCallerLeft = errors.New("the caller has stopped waiting")

// arm brings the next sweep forward to at. A sweep that comes too early is harmless.
func (l *link) arm(at time.Time) {
	if !l.armed.IsZero() && !at.Before(l.armed) {
		return
	}
	l.armed = at
	wait := max(time.Until(at), sweepGap)
	l.fires = time.Now().Add(wait)
	if l.timer == nil {
		l.timer = time.AfterFunc(wait, l.sweepAfterStall)
	} else {
		l.timer.Reset(wait)
	}
}

// sweepAfterStall keeps the server from being blamed for a process that was paused, or has a long queue of goroutines. A
// timer skips that queue, and a connection with an answer to read does not. So the sweep joins the queue too, and then
// gives the connections as long again as it was held up. What falls due meanwhile is left to the next sweep.
func (l *link) sweepAfterStall() {
	fired := time.Now()
	runtime.Gosched()
	l.mu.Lock()
	stall := time.Since(l.fires)
	l.mu.Unlock()
	if stall > sweepGap {
		time.Sleep(min(stall, maxCatchUp))
	}
	l.sweep(fired)
}

// sweeper is one sweep, which holds the link's mutex.
type sweeper struct {
	*link
	now     time.Time
	next    time.Time // the earliest deadline that has not passed
	unsent  []*Op
	overdue []*Op // timed out in flight
	silent  bool  // the server has let something time out
}

// sweep enforces the deadlines up to now.
func (l *link) sweep(now time.Time) {
	l.mu.Lock()
	s := sweeper{link: l, now: now}
	s.checkQueue()
	late := 0
	for _, c := range l.conns {
		switch c.phase {
		case dialing:
			s.checkDial(c, late)
		case flying:
			s.checkFlight(c, late)
		default:
		}
		if c.late && c.aborted == nil {
			late++
		}
	}
	s.checkIdle()
	l.armed = time.Time{}
	if !s.next.IsZero() {
		l.arm(s.next)
	}
	l.dispatch()
	l.noteDrained()
	l.mu.Unlock()

	if s.silent {
		l.reportFault(errTimeout)
	}
	l.node.fail(l.addr, errTimeout, s.unsent...)
	l.node.fail(l.addr, errTimeout, s.overdue...)
}

// passed reports whether deadline has come, and otherwise has the link swept again when it does.
func (s *sweeper) passed(deadline time.Time) bool {
	if !deadline.After(s.now) {
		return true
	}
	if s.next.IsZero() || deadline.Before(s.next) {
		s.next = deadline
	}
	return false
}

// timeout is how long the server may be silent before op fails. It stretches for a server that has been slow.
func (s *sweeper) timeout(op *Op) time.Duration {
	return max(op.Timeouts.Usual, min(2*s.took, op.Timeouts.Longest))
}

func (s *sweeper) checkQueue() {
	handshake := s.flights == 0 && !s.timingOut.Load() && !s.node.closed.Load()
	s.unsent = s.extract(func(op *Op) bool {
		timeout := s.timeout(op)
		if handshake && op.Kind != Release {
			timeout *= handshakeTrips
		}
		return s.passed(later(op.Sent, s.heard).Add(timeout))
	})
	s.silent = len(s.unsent) > 0
}

// checkDial lets another dial start beside a slow one. late is the number of older connections that are late.
func (s *sweeper) checkDial(c *conn, late int) {
	switch {
	case s.node.closed.Load() && s.backlog() == 0, s.passed(c.since.Add(dialLimit)):
		c.abort(errTimeout)
	case c.late:
	case len(s.unsent) > 0 || s.passed(c.since.Add(dialPatience)):
		c.late = true
		if late >= maxLate {
			c.abort(errTimeout)
		}
	}
	if s.dialing == c && (c.late || c.aborted != nil) {
		s.dialing = nil
	}
}

func (s *sweeper) checkFlight(c *conn, late int) {
	s.unsent = append(s.unsent, c.behind.extract(func(op *Op) bool {
		return s.passed(later(op.Sent, c.since).Add(s.timeout(op)))
	})...)
	awaited, useful := false, c.since
	for _, op := range c.ops {
		if !op.timedOut && s.passed(c.since.Add(s.timeout(op))) {
			s.timeOut(c, op)
		}
		awaited = awaited || !op.timedOut
		// Even an answer that nobody needs shows that the server is slow, and not dead.
		useful = later(useful, later(c.since.Add(op.Timeouts.Longest), op.Sent.Add(op.UsefulFor)))
	}
	switch {
	case awaited && c.caller != nil:
		s.checkCaller(c)
	case awaited:
	case c.caller != nil, late >= maxLate, s.node.closed.Load(), s.passed(useful):
		c.abort(errTimeout)
	}
}

// timeOut answers op while it is in flight. Its connection may be dead, so nothing waits for that any longer, and no idle
// one is used: they would each take a timeout to show the same.
func (s *sweeper) timeOut(c *conn, op *Op) {
	op.timedOut = true
	if op.Trace != nil && op.Kind != Release {
		op.Trace.addDoubt()
	}
	s.overdue = append(s.overdue, op)
	s.unblock(op)
	s.requeue(&c.behind)
	if !c.late {
		c.late = true
		s.flights--
		s.closeIdle(c.since)
		s.silent = s.silent || !s.heard.After(c.since)
	}
}

// checkCaller frees a caller that makes its own round trip, once it has been told to stop waiting.
func (s *sweeper) checkCaller(c *conn) {
	if c.ops[0].Kind == Release {
		return
	}
	select {
	case <-c.caller.Done():
		c.abort(errCallerLeft)
	case <-s.node.cfg.Closing:
		c.abort(errCallerLeft)
	default:
		s.passed(s.now.Add(callerCheck))
	}
}

func (s *sweeper) checkIdle() {
	s.closeIdle(s.now.Add(-idleAfter))
	for _, c := range s.idle {
		s.passed(c.since.Add(idleAfter))
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
