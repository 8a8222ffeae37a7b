package node

import "time"

// sweepGap is the least time between two sweeps.
const sweepGap = 2 * time.Millisecond

// One timer for each link enforces the timeouts of all its ops, whatever the client is doing, and ends idle workers.

// arm brings the next sweep forward to at. A sweep that comes too early is harmless.
func (l *link) arm(at time.Time) {
	if !l.armed.IsZero() && !at.Before(l.armed) {
		return
	}
	l.armed = at
	if wait := max(time.Until(at), sweepGap); l.timer == nil {
		l.timer = time.AfterFunc(wait, l.sweep)
	} else {
		l.timer.Reset(wait)
	}
}

func (l *link) sweep() {
	var unsent, overdue []*Op
	var next time.Time
	l.mu.Lock()
	now := time.Now()
	expired := func(op *Op) bool {
		at := op.deadline()
		if at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
		return !at.After(now)
	}
	drop := func(op *Op) bool {
		if !expired(op) {
			return false
		}
		unsent = append(unsent, op)
		return true
	}
	l.queue.remove(drop)
	l.urgent.remove(drop)
	stuck := false
	for _, b := range l.flights {
		b.leads = false
		b.behind.remove(drop)
		wanted := false
		for _, op := range b.ops {
			if !op.answered && expired(op) {
				op.answered = true
				overdue = append(overdue, op)
			}
			wanted = wanted || !op.answered
		}
		if !wanted {
			b.cancel() // ends a dial; a read ends at its own deadline
			stuck = true
		}
	}
	l.armed = time.Time{}
	if !next.IsZero() {
		l.arm(next)
	}
	if l.dismiss(now.Add(-idleAfter)); len(l.idle) > 0 {
		l.arm(now.Add(idleAfter))
	}
	l.kick()
	l.mu.Unlock()

	if stuck && len(overdue) > 0 {
		l.setFault(errTimeout)
	}
	l.fail(errTimeout, unsent...)
	timeout := l.unknown(errTimeout)
	timeout.InFlight = true
	for _, op := range overdue {
		op.answer(&timeout)
	}
}
