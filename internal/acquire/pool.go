package acquire

import (
	"cmp"
	"container/list"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
)

const noSlot = -1

// pools has a pool for each Semaphore or AnyMutex that this process is using.
type pools struct {
	mu    sync.Mutex // guards byKey, and all that is in each pool, its waiters and its dispatcher
	byKey map[poolKey]*pool
}

type poolKey struct {
	gate string
	size int
}

// pool is one process's use of some Slots: which of them it has, and who is waiting for one.
type pool struct {
	*Slots
	engine *Engine
	mu     *sync.Mutex

	calls      int
	reserved   map[int]struct{} // the slots that this process holds or is trying
	waiting    list.List        // of *slotWaiter, by arrival
	reason     error            // what was last in their way
	crowded    bool             // the last waiters found too few free slots, or others at the gate
	dispatcher *dispatcher      // nil while nobody waits
}

// slotWaiter is a call in a pool's queue. It keeps its place while it tries a slot.
type slotWaiter struct {
	cfg     *config.Config
	began   time.Time
	offered chan struct{} // receives when slot or err has been set

	place  *list.Element // nil once it has left
	slot   int           // reserved for it and not yet accepted, or noSlot
	trying bool          // from the offer of a slot until that has failed
	err    error         // ends its wait
}

// enter returns the pool of slots, which the caller must leave.
func (ps *pools) enter(e *Engine, slots *Slots) *pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	key := poolKey{slots.gate, slots.size}
	p := ps.byKey[key]
	if p == nil {
		p = &pool{Slots: slots, engine: e, mu: &ps.mu, reserved: map[int]struct{}{}}
		if ps.byKey == nil {
			ps.byKey = map[poolKey]*pool{}
		}
		ps.byKey[key] = p
	}
	p.calls++
	return p
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls--
	p.dropIfUnused()
}

// dropIfUnused needs mu.
func (p *pool) dropIfUnused() {
	if p.calls == 0 && len(p.reserved) == 0 {
		delete(p.engine.pools.byKey, poolKey{p.gate, p.size})
	}
}

// reserve reports whether slot was not reserved yet. It needs mu.
func (p *pool) reserve(slot int) bool {
	if _, taken := p.reserved[slot]; taken {
		return false
	}
	p.reserved[slot] = struct{}{}
	return true
}

// reserveAny reserves a slot at random, so that processes seldom try the same one. It returns noSlot if it has them all.
func (p *pool) reserveAny() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.reserved) == p.size {
		return noSlot
	}
	for {
		if slot := rand.N(p.size); p.reserve(slot) {
			return slot
		}
	}
}

// reserveFirst reserves the first of slots that it can, and is not to skip. It returns noSlot if there is none.
func (p *pool) reserveFirst(slots []int, skip map[int]bool) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, slot := range slots {
		if !skip[slot] && p.reserve(slot) {
			return slot
		}
	}
	return noSlot
}

// unreserve ends a reservation. free says that the slot is probably free in Redis.
func (p *pool) unreserve(slot int, free bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.reserved, slot)
	if free && p.dispatcher != nil {
		p.dispatcher.found(slot)
	}
	p.dropIfUnused()
}

func (p *pool) hasWaiters() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting.Len() > 0
}

// expectsWait reports whether a new caller would probably have to wait.
func (p *pool) expectsWait() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.crowded || p.waiting.Len() > 0
}

func (p *pool) why() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.reason, errs.ErrNoAnswer)
}

func (p *pool) setReason(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reason = reason
}

// join queues c, which must quit unless this fails. The first waiter starts the dispatcher.
func (p *pool) join(c *call, reason error) (*slotWaiter, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dispatcher == nil {
		if _, ok := p.engine.calls.Start(); !ok {
			return nil, errs.ErrClosed
		}
		p.dispatcher = newDispatcher(p, c.spec.Pool)
		go p.dispatcher.run()
	}
	p.reason = cmp.Or(reason, p.reason)
	w := &slotWaiter{cfg: c.cfg, began: c.began, offered: make(chan struct{}, 1), slot: noSlot}
	w.place = p.waiting.PushBack(w)
	p.dispatcher.notify()
	return w, nil
}

// quit takes w out of the queue. The last waiter stops the dispatcher.
func (p *pool) quit(w *slotWaiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.place != nil {
		p.remove(w)
	}
}

// remove needs mu.
func (p *pool) remove(w *slotWaiter) {
	d := p.dispatcher
	p.waiting.Remove(w.place)
	w.place = nil
	if w.slot != noSlot {
		delete(p.reserved, w.slot)
		d.found(w.slot)
		w.slot = noSlot
	}
	d.notify()
	if p.waiting.Len() == 0 {
		d.stop()
		p.dispatcher = nil
	}
}

// accept returns what w has been offered. The reservation of the slot is the caller's from here on.
func (p *pool) accept(w *slotWaiter) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot := w.slot
	w.slot = noSlot
	return slot, w.err
}

// failed says that w did not get the slot that it was offered, and waits on.
func (p *pool) failed(w *slotWaiter, reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.trying = false
	p.reason = reason
	if w.place != nil {
		p.dispatcher.missed(reason)
	}
}
