package held

import (
	"container/list"
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/event"
)

// lastID numbers the acquisitions that are reported, across Lockers, as these may share an Observer.
var lastID atomic.Uint64

type refState uint8

const (
	attached refState = iota // its lease has not opened yet
	open
	left // its lease has let go; it stays in the tree while it has children
)

// Ref is one lease's use of one Lock. It has one writing child at a time, or any number of reading ones.
type Ref struct {
	lease  *Lease
	lock   *Lock // nil until it is attached
	parent *Ref  // nil for an outermost one

	// lock.mu guards the rest.
	prev, next *Ref       // its siblings
	child      *Ref       // the first
	waiting    *list.List // of *Sibling; made by the first to wait
	id         uint64     // of its Acquired event; 0 if there was none, or its end has been reported
	state      refState
	sealed     bool // the Do around it has returned, so that it may neither open nor get children
}

// Attached reports whether r has a Lock.
func (r *Ref) Attached() bool { return r.lock != nil }

// Lease returns the lease that r is a part of.
func (r *Ref) Lease() *Lease { return r.lease }

func (r *Ref) isOpen() bool { return r.state == open }

func (r *Ref) outermost() *Ref {
	for r.parent != nil {
		r = r.parent
	}
	return r
}

// below yields first, its siblings and all their descendants. It needs the Lock's mu.
func below(first *Ref) iter.Seq[*Ref] {
	return func(yield func(*Ref) bool) {
		for r := first; r != nil && yield(r); {
			if r.child != nil {
				r = r.child
				continue
			}
			for r.next == nil && r.parent != first.parent {
				r = r.parent
			}
			r = r.next
		}
	}
}

// firstSibling returns the pointer to the head of the list that r is in.
func (r *Ref) firstSibling() **Ref {
	if r.parent == nil {
		return &r.lock.refs
	}
	return &r.parent.child
}

// link puts r into k's tree. It needs k.mu.
func (r *Ref) link(k *Lock, parent *Ref) {
	r.lock = k
	r.parent = parent
	first := r.firstSibling()
	r.next = *first
	if r.next != nil {
		r.next.prev = r
	}
	*first = r
}

// unlink takes r out of the tree. It needs the Lock's mu.
func (r *Ref) unlink() {
	if r.prev != nil {
		r.prev.next = r.next
	} else {
		*r.firstSibling() = r.next
	}
	if r.next != nil {
		r.next.prev = r.prev
	}
	r.prev = nil
	r.next = nil
}

// open lets the Lock end r's lease, and starts the clock of MaxHold. It returns false if it is too late for that.
func (r *Ref) open(now time.Time) bool {
	k := r.lock
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.cause != nil || r.state != attached || r.sealed || clock.Passed(k.until(), now) {
		return false
	}
	r.state = open
	if r.parent != nil {
		return true
	}
	k.inUse = true
	if d := k.cfg().MaxHold; d > 0 && (k.bounds.limit().IsZero() || now.Add(d).Before(k.bounds.limit())) {
		k.bounds = k.bounds.withLimit(now.Add(d))
		k.watch.Shorten(k.bounds.limit())
	}
	return true
}

// commit starts the clock of MinHold, and reports the acquisition of an outermost Ref.
func (r *Ref) commit(ctx context.Context, took time.Duration) {
	k := r.lock
	k.mu.Lock()
	defer k.mu.Unlock()
	if d := k.cfg().MinHold; d > 0 && time.Until(k.bounds.keep()) < d {
		k.bounds = k.bounds.withKeep(time.Now().Add(d))
	}
	if k.events() == nil {
		return
	}
	r.id = lastID.Add(1)
	k.events().Emit(ctx, r.event(event.Acquired, took))
	if k.cause != nil {
		// It ended between open and here, when there was no acquisition to report the end of.
		r.reportEnd(ctx).Finish(event.Lost, k.cause)
	}
}

// reportEnd reserves the event that ends r's acquisition, or returns nil if none is due. It needs the Lock's mu, and so
// comes before the Acquired event of the next local holder.
func (r *Ref) reportEnd(ctx context.Context) *event.Pending {
	if r.id == 0 {
		return nil
	}
	e := r.event("", r.lease.Age(time.Now()))
	r.id = 0
	return r.lock.events().Reserve(ctx, e)
}

func (r *Ref) event(kind event.Kind, d time.Duration) event.Event {
	return event.Event{Kind: kind, Name: r.lock.name, ID: r.id, Shared: r.lock.spec.Shared, Duration: d}
}

// events returns nil if nobody is to hear of the Lock.
func (k *Lock) events() *event.Queue {
	if k.spec.Internal {
		return nil
	}
	return k.keeper.events
}
