package held

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
)

var errUpgrade = errs.Invalidf("a write lock inside a read lock on the same name would wait for itself")

// Parent returns the Ref that r nests in: the innermost one on name that ctx owns and that has not been released. It
// returns nil, nil if the caller must get the lock like anybody else.
func (r *Ref) Parent(ctx context.Context, name string) (*Ref, error) {
	l := r.lease
	for outer, shared := range Owned(ctx) {
		parent := outer.refTo(name)
		if parent == nil || outer.keeper != l.keeper {
			continue
		}
		ended := outer.Err()
		if errors.Is(ended, errs.ErrReleased) {
			continue
		}
		// Any other goroutine would run beside the holder, which only readers may do.
		entitled := shared || outer.Owner() == l.caller.Goroutine || outer.spec.Shared && l.spec.Shared
		switch {
		case !entitled && ctx.Done() == nil:
			return nil, nil // it is meant to outlive the holder, so it can wait for it
		case ended != nil:
			return nil, ended
		case !entitled:
			return nil, errs.Invalidf("another goroutine holds %.200q through this context: pass quorlock.Share(ctx) if that "+
				"goroutine only waits for this one, or quorlock.Background(ctx) to lock after it", name)
		case outer.spec.Shared && !l.spec.Shared:
			return nil, errUpgrade
		}
		return parent, nil
	}
	return nil, nil
}

// Sibling is a Ref that waits for the other children of its parent.
type Sibling struct {
	ref, parent *Ref
	place       *list.Element
	admitted    chan struct{}
}

// Nest attaches r below parent. If other children are in the way it returns ErrLocked, or with wait a Sibling to wait on.
// If r is not attached after that, parent has ended.
func (r *Ref) Nest(parent *Ref, wait bool) (*Sibling, error) {
	k := parent.lock
	k.mu.Lock()
	defer k.mu.Unlock()
	if !parent.isOpen() || parent.sealed || k.cause != nil {
		return nil, nil
	}
	if err := k.checkNested(r.lease.spec); err != nil {
		return nil, err
	}
	goroutine := r.lease.caller.Goroutine
	parent = parent.innermostOf(goroutine)
	switch {
	case parent.admit(r):
		return nil, nil
	case !wait:
		return nil, SiblingError(k.name)
	case parent.hasReaderOf(goroutine):
		return nil, errUpgrade
	}
	if parent.waiting == nil {
		parent.waiting = list.New()
	}
	s := &Sibling{ref: r, parent: parent, admitted: make(chan struct{})}
	s.place = parent.waiting.PushBack(s)
	return s, nil
}

// SiblingError is the reason of a nested call that other nested leases keep out.
func SiblingError(name string) error {
	return &errs.Locked{Name: name, Hint: "the lease in the context has another nested lease"}
}

// checkNested refuses the terms that a nested lease cannot have, as the Lock's are those of the outermost. It needs mu.
func (k *Lock) checkNested(spec *Spec) error {
	asked, outer := spec.Config, k.cfg()
	if asked.MinHold > outer.MinHold && time.Until(k.bounds.keep()) < asked.MinHold {
		return errs.Invalidf("a nested lock on %.200q cannot have a MinHold of %v: give it to the outer one", k.name, asked.MinHold)
	}
	if asked.MaxHold > 0 && (k.bounds.limit().IsZero() || time.Until(k.bounds.limit()) > asked.MaxHold) {
		return errs.Invalidf("a nested lock on %.200q cannot have a MaxHold of %v: give it to the outer one", k.name, asked.MaxHold)
	}
	return nil
}

// innermostOf returns the deepest write lease below r that belongs to goroutine, or r. A goroutine that passes an outer
// context again would otherwise wait for itself. It needs the Lock's mu.
func (r *Ref) innermostOf(goroutine int64) *Ref {
	innermost := r
	for c := r.child; c != nil && !c.lease.spec.Shared; c = c.child {
		if c.isOpen() && c.lease.Owner() == goroutine {
			innermost = c
		}
	}
	return innermost
}

// hasReaderOf reports whether goroutine has a read lease below r. It needs the Lock's mu.
func (r *Ref) hasReaderOf(goroutine int64) bool {
	for d := range below(r.child) {
		if d.isOpen() && d.lease.spec.Shared && d.lease.Owner() == goroutine {
			return true
		}
	}
	return false
}

// admit makes child a child of r, unless others are in the way. It needs the Lock's mu.
func (r *Ref) admit(child *Ref) bool {
	if r.child != nil && (!r.child.lease.spec.Shared || !child.lease.spec.Shared) {
		return false
	}
	child.link(r.lock, r)
	return true
}

// admitWaiting lets the first waiting sibling in once r has no child, and with a reader all other readers. It needs the
// Lock's mu.
func (r *Ref) admitWaiting() {
	if r.waiting == nil || r.child != nil || !r.isOpen() || r.sealed {
		return
	}
	for place := r.waiting.Front(); place != nil && (r.child == nil || r.child.lease.spec.Shared); {
		s, next := place.Value.(*Sibling), place.Next()
		if r.admit(s.ref) {
			r.waiting.Remove(place)
			close(s.admitted)
		}
		place = next
	}
}

// Wait returns when the Sibling is attached, its parent has ended, or ctx has. An admission at the last moment stands.
func (s *Sibling) Wait(ctx context.Context) {
	select {
	case <-s.admitted:
	case <-s.parent.lease.Done():
	case <-ctx.Done():
	}
	s.parent.lock.mu.Lock()
	defer s.parent.lock.mu.Unlock()
	s.parent.waiting.Remove(s.place)
}
