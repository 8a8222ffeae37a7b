package quorlock

import (
	"container/list"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/config"
)

// turnLength bounds how long a process passes a lock among its own callers while other processes wait.
const turnLength = 20 * time.Millisecond

// line is one process's callers of Lock on one name, in order of arrival. Only its head talks to Redis, or the readers
// at its head while nothing is in their way. Locker.mu guards it, and it exists only while it has callers.
type line struct {
	name    string
	active  int       // callers that are talking to Redis
	writing bool      // the active caller is a writer
	reason  error     // what was last in the way; nil if nothing is
	waiting list.List // of *waiter
	arrived uint64    // counts waiters
	turn    *turn
}

// turn is a time in which a hold passes from one local caller to the next, without a round trip.
type turn struct {
	hold  *hold
	last  uint64 // the last waiter that was there when it began
	ends  time.Time
	timer *time.Timer
}

type waiter struct {
	terms  *config.Terms
	shared bool
	number uint64
	called chan struct{} // closed when it leaves waiting: with a gift, or as an active caller
	gift   *hold
}

// queue waits for name behind the process's earlier callers.
func (c *call) queue(name string) (*hold, error) {
	l := c.locker
	ln, gift, reason, err := c.reachHead(name)
	if gift != nil || err != nil {
		return gift, err
	}
	t := contender{call: *c, name: name, reason: reason}
	h, err := t.contend(func(reason error) {
		c.waited = true
		l.mu.Lock()
		defer l.mu.Unlock()
		ln.reason = reason
	})

	l.mu.Lock()
	defer l.mu.Unlock()
	ln.active--
	if h != nil && c.shared {
		ln.reason = nil
	} else if h != nil {
		ln.reason = ErrLocked
		l.startTurn(ln, h)
	}
	l.advance(ln)
	return h, err
}

// reachHead returns when the caller is active, has been given a hold, or has given up.
func (c *call) reachHead(name string) (ln *line, gift *hold, reason, err error) {
	l := c.locker
	l.mu.Lock()
	defer l.mu.Unlock()
	if ln = l.lines[name]; ln == nil {
		ln = &line{name: name}
		l.lines[name] = ln
	}
	if ln.waiting.Len() == 0 && ln.admit(c.shared) {
		return ln, nil, ln.why(), nil
	}
	ln.arrived++
	c.waited = true
	w := &waiter{terms: &c.cfg.Terms, shared: c.shared, number: ln.arrived, called: make(chan struct{})}
	place := ln.waiting.PushBack(w)
	l.mu.Unlock()
	err = l.wait(c.ctx, errNoAnswer, w.called, nil)
	l.mu.Lock()

	select {
	case <-w.called:
		// Being called wins over a cancellation at the same moment, so that no gift is dropped.
		return ln, w.gift, ln.why(), nil
	default:
	}
	ln.waiting.Remove(place)
	l.advance(ln)
	if !errors.Is(err, ErrClosed) {
		err = gaveUp(ln.why(), c.ctx.Err())
	}
	return nil, nil, nil, err
}

func (ln *line) why() error {
	if ln.reason == nil {
		return errNoAnswer
	}
	return ln.reason
}

// admit makes the caller at the head active, if it may be.
func (ln *line) admit(shared bool) bool {
	if ln.active > 0 && (!shared || ln.writing || ln.reason != nil) {
		return false
	}
	ln.active++
	ln.writing = !shared
	return true
}

// advance calls the waiters that may now talk to Redis. One that the current turn will reach stays quiet.
func (l *Locker) advance(ln *line) {
	if ln.turn != nil {
		if ln.heir() != nil {
			return
		}
		ln.turn.timer.Stop()
		ln.turn = nil
	}
	for ln.waiting.Len() > 0 && ln.admit(ln.head().shared) {
		ln.callHead(nil)
	}
	if ln.active == 0 && l.lines[ln.name] == ln {
		delete(l.lines, ln.name)
	}
}

func (ln *line) head() *waiter { return ln.waiting.Front().Value.(*waiter) }

func (ln *line) callHead(gift *hold) {
	w := ln.waiting.Remove(ln.waiting.Front()).(*waiter)
	w.gift = gift
	close(w.called)
}

// startTurn lets h pass to those who are waiting now, for as long as it still makes a full lease.
func (l *Locker) startTurn(ln *line, h *hold) {
	if ln.waiting.Len() == 0 || h.cfg.MinHold > 0 || h.cfg.MaxHold > 0 {
		return
	}
	h.line.Store(ln)
	ends := earlier(time.Now().Add(turnLength), h.until().Add(-h.fullEnough()))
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
