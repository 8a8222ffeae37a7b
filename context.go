package quorlock

import (
	"context"
	"errors"
)

type ownerKey struct{}

// leaseContext is a context that owns a lease, and ends with it.
type leaseContext struct {
	context.Context
	lease  *Lease
	outer  *leaseContext // the next one that the context owns
	cancel context.CancelCauseFunc
	stop   func() bool // stops waiting for the parent; nil if that never ends
}

func (c *leaseContext) Value(key any) any {
	if key == (ownerKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func (c *leaseContext) Err() error {
	_ = c.lease.Err() // reads the clock, and cancels c if the lease has run out
	return c.Context.Err()
}

func (c *leaseContext) end(cause error) {
	if c.stop != nil {
		c.stop()
	}
	c.cancel(cause)
}

func ownerOf(ctx context.Context) *leaseContext {
	c, _ := ctx.Value(ownerKey{}).(*leaseContext)
	return c
}

// Context returns a child of parent that is cancelled when the lease ends, with [Lease.Err] as its cause. It owns the
// lock: locking the same name with it gives a nested lease.
func (l *Lease) Context(parent context.Context) context.Context {
	c := &leaseContext{lease: l, outer: ownerOf(parent)}
	c.Context, c.cancel = context.WithCancelCause(parent)
	if parent.Done() != nil {
		// A long lease must not collect the contexts of finished requests.
		c.stop = context.AfterFunc(c.Context, func() { l.forget(c) })
	}
	_ = l.Err()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.err != nil:
		c.end(l.err)
	case c.Context.Err() != nil:
	case l.contexts == nil:
		l.contexts = map[*leaseContext]struct{}{c: {}}
	default:
		l.contexts[c] = struct{}{}
	}
	return c
}

func (l *Lease) forget(c *leaseContext) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.contexts, c)
}

// LeaseFrom returns the innermost lease on name that ctx owns and that has not been released, or nil. For a member of a
// MultiMutex it returns the lease on the whole set.
func LeaseFrom(ctx context.Context, name string) *Lease {
	for o := ownerOf(ctx); o != nil; o = o.outer {
		if (o.lease.grip(name) != nil || o.lease.mutex.Name() == name) && !errors.Is(o.lease.cause(), ErrReleased) {
			return o.lease
		}
	}
	return nil
}

// WithoutLeases returns ctx, owning no lock. Give it to background work that must wait for the lock like anybody else.
// It still ends when ctx does.
func WithoutLeases(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownerKey{}, (*leaseContext)(nil))
}
