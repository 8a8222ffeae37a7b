package acquire

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/held"
)

// gateTTL bounds how long a process that has crashed at the gate keeps others from free slots.
const gateTTL = 10 * time.Second

// dispatcher is the goroutine that stands at the gate for a pool's waiters, and offers them free slots.
//
// Passing the gate takes several round trips, so one pass serves a batch: the first waiter, and for a handoffWindow
// those who were behind it already, up to the number of slots.
type dispatcher struct {
	pool    *pool
	name    string // of the Semaphore or AnyMutex
	ctx     context.Context
	stop    context.CancelFunc
	changed chan struct{}

	// pool.mu guards the rest.
	batch []*slotWaiter // nil unless it has the gate
	free  []int         // the slots that look free, and have not been offered
	stale bool          // a release may have gone unheard since the last scan
}

func newDispatcher(p *pool, name string) *dispatcher {
	d := &dispatcher{pool: p, name: name, changed: make(chan struct{}, 1)}
	d.ctx, d.stop = context.WithCancel(context.Background())
	return d
}

func (d *dispatcher) notify() {
	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// found says that slot has probably come free. It needs pool.mu.
func (d *dispatcher) found(slot int) {
	if d.batch != nil {
		d.free = append(d.free, slot)
		d.notify()
	}
}

// rung hears the bell, whose text is the number of the slot that was released.
func (d *dispatcher) rung(text string) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	switch slot, err := strconv.Atoi(text); {
	case err != nil:
		d.stale = true
		d.notify()
	case slot >= 0 && slot < d.pool.size && !slices.Contains(d.free, slot): // each node rings
		d.found(slot)
	}
}

func (d *dispatcher) isStale() bool {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	return d.stale
}

// missed says that an offer has come to nothing. After an outage the other slots will do no better before the next scan.
// It needs pool.mu.
func (d *dispatcher) missed(reason error) {
	if !errors.Is(reason, errs.ErrLocked) {
		d.free = nil
	}
	d.notify()
}

// run ends when no waiter is left.
func (d *dispatcher) run() {
	defer d.pool.engine.calls.Done()
	names := d.pool.allNames()
	for first := d.first(); first != nil; first = d.first() {
		c := d.gateCall(first)
		gate, err := c.run(c.takeNames)
		if err == nil {
			err = d.serve(&c, gate, names)
			gate.Discard(d.ctx, 0)
		}
		if err != nil {
			d.fail(err)
		}
	}
}

// first returns the longest waiter that needs a slot, when there is one, or nil once the dispatcher has been stopped.
func (d *dispatcher) first() *slotWaiter {
	for {
		d.pool.mu.Lock()
		idle := d.idle(1)
		d.pool.mu.Unlock()
		if len(idle) > 0 {
			return idle[0]
		}
		select {
		case <-d.changed:
		case <-d.ctx.Done():
			return nil
		}
	}
}

// idle returns the first waiters that are not trying a slot, up to limit. It needs pool.mu.
func (d *dispatcher) idle(limit int) (waiters []*slotWaiter) {
	if d.pool.dispatcher != d {
		return nil
	}
	for place := d.pool.waiting.Front(); place != nil && len(waiters) < limit; place = place.Next() {
		if w := place.Value.(*slotWaiter); !w.trying {
			waiters = append(waiters, w)
		}
	}
	return waiters
}

// gateCall returns a Lock of the gate, with the place in its queue that w has earned.
func (d *dispatcher) gateCall(w *slotWaiter) call {
	cfg := *w.cfg
	cfg.TTL = min(cfg.TTL, gateTTL)
	cfg.Watchdog = true
	cfg.MinHold = 0
	cfg.MaxHold = 0
	cfg.MaxWait = config.Forever
	cfg.Fence = false
	spec := &held.Spec{Names: []string{d.pool.gate}, Config: &cfg, Pool: d.name, Internal: true}
	c := d.pool.engine.newCall(d.ctx, spec, true, 0)
	c.began = w.began
	c.onReason = d.pool.setReason
	return c
}

// serve offers slots to one batch. It returns an error that waiting cannot cure, or nil.
func (d *dispatcher) serve(c *call, gate *held.Lease, names []string) error {
	d.startBatch()
	defer d.endBatch()
	bell := c.nodes.NewBell(d.pool.gate, d.rung)
	defer bell.Close()
	var windowEnds, nextScan time.Time
	for scans := 0; gate.Err() == nil; {
		if d.isStale() || !time.Now().Before(nextScan) {
			// The scans find what rings no bell: a holder that has crashed, or one that locked the name as a Mutex.
			delay := c.backoff(quietFrom + scans)
			bell.Listen(delay+2*c.timeout(), c.timeouts())
			if err := d.scan(c, names); err != nil {
				return err
			}
			nextScan = time.Now().Add(delay)
			scans++
		}
		if windowEnds.IsZero() {
			windowEnds = time.Now().Add(handoffWindow)
		}
		inWindow := time.Now().Before(windowEnds)
		if !d.offer(inWindow) {
			return nil
		}
		due := nextScan
		if inWindow {
			due = clock.Earlier(due, windowEnds)
		}
		if err := c.wait(d.ctx, errs.ErrNoAnswer, d.changed, time.After(time.Until(due))); err != nil {
			return err
		}
	}
	return nil
}

func (d *dispatcher) startBatch() {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	d.batch = d.idle(p.size)
}

func (d *dispatcher) endBatch() {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	d.batch = nil
	d.free = nil
}

// scan asks the nodes which slots are free.
func (d *dispatcher) scan(c *call, names []string) error {
	p := d.pool
	p.mu.Lock()
	d.free = nil
	d.stale = false
	p.mu.Unlock()
	free, err := c.nodes.Free(c.voteCall(d.ctx, c.cfg), names)
	if err != nil && (!errs.Passing(err) || d.ctx.Err() != nil) {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	d.free = append(d.free, free...)
	p.crowded = c.waited || len(free) <= len(d.batch)
	if err != nil {
		p.reason = err
	} else if len(free) == 0 {
		p.reason = c.slotsLocked()
	}
	return nil
}

// offer gives the free slots to the batch's waiters in order: after the window, only to the first. It reports whether the
// batch needs the gate any longer.
func (d *dispatcher) offer(inWindow bool) (unfinished bool) {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, w := range d.batch {
		// A waiter needs the gate until it has won: its attempt can reach a node before the last holder's release does.
		if w.place == nil || !w.trying && !inWindow && i > 0 {
			continue
		}
		unfinished = true
		for !w.trying && len(d.free) > 0 {
			slot := d.free[0]
			d.free = d.free[1:]
			if p.reserve(slot) {
				w.slot = slot
				w.trying = true
				w.wake()
			}
		}
	}
	return unfinished
}

// fail ends the wait of all waiters with err.
func (d *dispatcher) fail(err error) {
	p := d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.dispatcher == d {
		w := p.waiting.Front().Value.(*slotWaiter)
		p.remove(w)
		w.err = err
		w.wake()
	}
}

func (w *slotWaiter) wake() {
	select {
	case w.offered <- struct{}{}:
	default:
	}
}
