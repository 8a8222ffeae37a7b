package quorlock

import (
	"container/list"
	"errors"

	"github.com/quorlock/quorlock/internal/config"
)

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
	t := pursuit{contender: contender{call: *c, name: name, reason: reason}}
	h, err := t.run(func(reason error) {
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
