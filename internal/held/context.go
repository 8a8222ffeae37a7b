package held

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/petermattis/goid"

	"github.com/quorlock/quorlock/internal/errs"
)

type scopeKey struct{}

// scope is a link in the chain of leases that a context owns, from the innermost outwards.
type scope struct {
	lease *Lease // nil where Share was called, which shares all leases further out
	outer *scope
}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

// Owned yields the leases that ctx owns, innermost first, and for each whether other goroutines may nest in it.
func Owned(ctx context.Context) iter.Seq2[*Lease, bool] {
	return func(yield func(*Lease, bool) bool) {
		shared := false
		for s := scopeOf(ctx); s != nil; s = s.outer {
			if s.lease == nil {
				shared = true
			} else if !yield(s.lease, shared) {
				return
			}
		}
	}
}

// Share returns a context with which any goroutine may nest in the leases of ctx.
func Share(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, &scope{outer: scopeOf(ctx)})
}

// WithoutLeases returns a context that owns no lease.
func WithoutLeases(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, (*scope)(nil))
}

// From returns the innermost lease on name that ctx owns and that has not been released, or nil. A slot is found by the
// name of its pool too, but a lock of that very name comes first.
func From(ctx context.Context, name string) *Lease {
	var slot *Lease
	for l := range Owned(ctx) {
		switch cause := l.cause.Load(); {
		case cause != nil && errors.Is(*cause, errs.ErrReleased):
		case l.refTo(name) != nil || l.spec.Name() == name:
			return l
		case slot == nil && name != "" && l.spec.Pool == name:
			slot = l
		}
	}
	return slot
}

// leaseContext is a context that owns a lease, and ends with it.
type leaseContext struct {
	scope
	parent context.Context
	signal *signal
	own    signal // what signal points to, unless an earlier context had the same parent's Done
}

// Context returns a child of parent that owns the lease, and is cancelled when that ends.
func (l *Lease) Context(parent context.Context) context.Context {
	l.owner.CompareAndSwap(0, goid.Get())
	_ = l.Err() // reads the clock
	c := &leaseContext{scope: scope{lease: l, outer: scopeOf(parent)}, parent: parent}
	done := parent.Done()
	l.mu.Lock()
	c.signal = l.findSignal(done)
	l.mu.Unlock()
	if c.signal == nil {
		// Not under mu: parent may be a context of this very lease.
		c.signal = &c.own
		c.own.ctx, c.own.cancel = context.WithCancelCause(parent)
		l.watch(done, c.signal)
	}
	return c
}

func (c *leaseContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }

func (c *leaseContext) Done() <-chan struct{} { return c.signal.ctx.Done() }

func (c *leaseContext) Err() error {
	_ = c.lease.Err() // reads the clock, and cancels c if the lease has run out
	return c.signal.ctx.Err()
}

func (c *leaseContext) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	// Package context finds a context's cause, and where to attach its children, by a key to which the cancellable
	// context answers with itself. Other values of a borrowed signal are those of another parent.
	if value := c.signal.ctx.Value(key); c.signal == &c.own || value == c.signal.ctx {
		return value
	}
	return c.parent.Value(key)
}

// signal ends when a lease or a parent context does. All contexts of the lease whose parents end together use the same
// one, so that a long lease keeps nothing for each context that its holder makes and drops.
type signal struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	parent <-chan struct{}
	next   *signal     // another for the same parent, made at the same moment
	stop   func() bool // stops waiting for the parent, or nil
}

// findSignal returns the signal for a parent's Done, or nil. It needs mu.
func (l *Lease) findSignal(parent <-chan struct{}) *signal {
	select {
	case <-parent: // contexts that have ended may share a channel, but not their error
		return nil
	default:
	}
	if l.signal != nil && l.signal.parent == parent {
		return l.signal
	}
	if l.extra == nil {
		return nil
	}
	return l.extra.signals[parent]
}

// cancelContexts needs mu.
func (l *Lease) cancelContexts(cause error) {
	l.signal.end(cause)
	l.signal = nil
	if l.extra != nil {
		for _, sig := range l.extra.signals {
			sig.end(cause)
		}
		l.extra.signals = nil
	}
}

func (s *signal) end(cause error) {
	for ; s != nil; s = s.next {
		if s.stop != nil {
			s.stop()
		}
		s.cancel(cause)
	}
}

// watch makes the end of the lease cancel sig.
func (l *Lease) watch(parent <-chan struct{}, sig *signal) {
	sig.parent = parent
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.settled:
		sig.end(*l.cause.Load())
	case l.signal == nil:
		l.signal = sig
	default:
		x := l.needExtra()
		if x.signals == nil {
			x.signals = map[<-chan struct{}]*signal{}
		}
		sig.next = x.signals[parent]
		x.signals[parent] = sig
		// A long lease must not collect the contexts of finished requests.
		sig.stop = context.AfterFunc(sig.ctx, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(x.signals, parent)
		})
	}
}
