package quorlock

import "time"

// turnLength bounds how long a process passes a lock among its own callers while other processes wait.
const turnLength = 20 * time.Millisecond

// turn is a time in which a hold passes from one local caller to the next, without a round trip.
type turn struct {
	hold  *hold
	last  uint64 // the last waiter that was there when it began
	ends  time.Time
	timer *time.Timer
}

// startTurn lets h pass to those who are waiting now, for as long as it still makes a full lease.
func (l *Locker) startTurn(ln *line, h *hold) {
	if ln.waiting.Len() == 0 || h.cfg.MinHold > 0 || h.cfg.MaxHold > 0 {
		return
	}
	h.line.Store(ln)
	ends := earlier(time.Now().Add(turnLength), h.fullUntil())
	ln.turn = &turn{hold: h, last: ln.arrived, ends: ends, timer: time.AfterFunc(time.Until(ends), func() { l.endTurn(h) })}
}

// heir returns the waiter to whom the turn's hold would pass now, or nil.
func (ln *line) heir() *waiter {
	if ln.waiting.Len() == 0 || !time.Now().Before(ln.turn.ends) {
		return nil
	}
	if w := ln.head(); !w.shared && w.number <= ln.turn.last && *w.terms == ln.turn.hold.cfg.Terms {
		return w
	}
	return nil
}

// pass gives h, which its holder has finished with, to the next local caller. It reports whether there was one.
func (l *Locker) pass(h *hold) bool {
	ln := h.line.Load()
	if ln == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if ln.turn == nil || ln.turn.hold != h {
		return false
	}
	passed := ln.heir() != nil
	if passed {
		ln.callHead(h)
	}
	l.advance(ln)
	return passed
}

// endTurn makes sure that h is not passed on.
func (l *Locker) endTurn(h *hold) {
	ln := h.line.Load()
	if ln == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if ln.turn != nil && ln.turn.hold == h {
		ln.turn.ends = time.Time{}
		l.advance(ln)
	}
}
