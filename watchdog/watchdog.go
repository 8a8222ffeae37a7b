// Package watchdog renews leases before they run out, and reports those that do.
//
// It knows nothing of Redis: anything that is valid until some time and can be extended is a [Target]. A [Dog] uses
// one timer for all its targets and no goroutine per target.
//
// Validity ends when the monotonic or the wall clock says so, as the first stops while the machine sleeps.
package watchdog

import (
	"container/heap"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
)

// The causes given to [Target.Ended].
var (
	ErrExpired = errors.New("watchdog: not renewed in time")
	ErrClosed  = errors.New("watchdog: closed")
)

// A failed renewal is tried again after an eighth of the time left, within these bounds.
const (
	minRetry = 2 * time.Millisecond
	maxRetry = 250 * time.Millisecond
)

// Target is something that can be extended. Its methods share the Dog's timer, so they must not block.
type Target interface {
	// Renew starts a renewal, whose result goes to w.Renewed or w.Failed. It is not called again before that.
	Renew(w *Watch)
	// Ended is called at most once, with ErrExpired or ErrClosed, unless the watch was stopped first.
	Ended(cause error)
}

// Term is one period of validity.
type Term struct {
	Until   time.Time // the end of validity
	RenewAt time.Time // when to renew; zero for never
}

// Dog schedules renewals. The zero value is ready to use.
type Dog struct {
	mu      sync.Mutex // guards the fields below, and those of every Watch
	watches schedule
	timer   *time.Timer
	armed   time.Time // when timer fires; zero if it is idle
	closed  bool
}

// Watch is one target's place in a Dog's schedule.
type Watch struct {
	dog    *Dog
	target Target
	until  atomic.Pointer[time.Time] // the end of validity; read without the lock
	due    time.Time                 // the next renewal, or the end of validity
	index  int                       // in dog.watches; -1 once it is over
}

// Watch starts to watch target. It returns ErrClosed after Close.
func (d *Dog) Watch(target Target, term Term) (*Watch, error) {
	w := &Watch{dog: d, target: target}
	w.setUntil(term.Until)
	w.due = w.next(term.RenewAt)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, ErrClosed
	}
	heap.Push(&d.watches, w)
	d.arm()
	return w, nil
}

// Close ends every watch with ErrClosed. It is idempotent.
func (d *Dog) Close() {
	d.mu.Lock()
	ended := d.watches
	d.watches, d.closed = nil, true
	for _, w := range ended {
		w.index = -1
	}
	if d.timer != nil {
		d.timer.Stop()
	}
	d.mu.Unlock()
	for _, w := range ended {
		w.target.Ended(ErrClosed)
	}
}

// Targets returns the targets that are being watched, in no order.
func (d *Dog) Targets() []Target {
	d.mu.Lock()
	defer d.mu.Unlock()
	targets := make([]Target, len(d.watches))
	for i, w := range d.watches {
		targets[i] = w.target
	}
	return targets
}

// Until returns the end of the target's validity.
func (w *Watch) Until() time.Time { return *w.until.Load() }

func (w *Watch) setUntil(until time.Time) { w.until.Store(&until) }

// Renewed records a successful renewal, which never shortens the validity. It changes nothing and returns false if the
// watch is over or the old validity has ended: there was a gap, in which anything may have happened.
func (w *Watch) Renewed(term Term) bool {
	w.dog.mu.Lock()
	defer w.dog.mu.Unlock()
	if w.index < 0 || clock.Passed(w.Until(), time.Now()) {
		return false
	}
	if term.Until.After(w.Until()) {
		w.setUntil(term.Until)
	}
	w.move(term.RenewAt)
	return true
}

// Failed records a failed renewal, which is tried again soon.
func (w *Watch) Failed() {
	w.dog.mu.Lock()
	defer w.dog.mu.Unlock()
	if w.index >= 0 {
		now := time.Now()
		w.move(now.Add(min(max(w.Until().Sub(now)/8, minRetry), maxRetry)))
	}
}

// Shorten ends the validity no later than until.
func (w *Watch) Shorten(until time.Time) {
	w.dog.mu.Lock()
	defer w.dog.mu.Unlock()
	if w.index >= 0 && until.Before(w.Until()) {
		w.setUntil(until)
		w.move(w.due)
	}
}

// Stop ends the watch. A call to the target that was already due may still arrive.
func (w *Watch) Stop() {
	w.dog.mu.Lock()
	defer w.dog.mu.Unlock()
	if w.index >= 0 {
		heap.Remove(&w.dog.watches, w.index)
	}
}

func (w *Watch) next(renewAt time.Time) time.Time {
	if renewAt.IsZero() || renewAt.After(w.Until()) {
		return w.Until()
	}
	return renewAt
}

func (w *Watch) move(renewAt time.Time) {
	w.due = w.next(renewAt)
	heap.Fix(&w.dog.watches, w.index)
	w.dog.arm()
}

// arm only ever brings the timer forward: firing early is harmless, and short leases then never touch the timer.
func (d *Dog) arm() {
	if len(d.watches) == 0 {
		return
	}
	due := d.watches[0].due
	if !d.armed.IsZero() && !due.Before(d.armed) {
		return
	}
	d.armed = due
	if d.timer == nil {
		d.timer = time.AfterFunc(time.Until(due), d.fire)
	} else {
		d.timer.Reset(time.Until(due))
	}
}

func (d *Dog) fire() {
	var renew, expired []*Watch
	d.mu.Lock()
	now := time.Now()
	for len(d.watches) > 0 && !d.watches[0].due.After(now) {
		w := d.watches[0]
		if !clock.Passed(w.Until(), now) {
			w.due = w.Until()
			heap.Fix(&d.watches, 0)
			renew = append(renew, w)
		} else {
			heap.Pop(&d.watches)
			expired = append(expired, w)
		}
	}
	d.armed = time.Time{}
	d.arm()
	d.mu.Unlock()

	for _, w := range expired {
		w.target.Ended(ErrExpired)
	}
	for _, w := range renew {
		w.target.Renew(w)
	}
}
