package quorlock

import (
	"context"
	"errors"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
)

// Do locks m, runs fn with the lease's context, and unlocks after fn returns or panics. It also ends every lease that is
// still nested in its own.
//
// Once fn has run, Do returns its error, joined with [ErrLost] if the lease was lost before fn returned. If the Locker
// closed and fn failed, the error matches [ErrClosed]. If Do was nested, and the Do around it returned first, it matches
// [ErrReleased]. A release that Redis does not confirm goes to the [Observer] only, so that finished work is not retried
// because of it.
//
// If fn detaches the lease, it is not unlocked. If fn takes other locks, an ErrLocked or ErrUnavailable from Do may be
// its own: [LockedError] has the name.
func Do(ctx context.Context, m Mutex, fn func(context.Context) error) (err error) {
	if m == nil || fn == nil {
		return errs.Invalidf("Do needs a mutex and a function")
	}
	var lease *Lease
	if ours, ok := m.(*mutex); ok {
		lease, err = ours.lock(ctx, true, event.Caller()) // so that the call site is not here
	} else {
		lease, err = m.Lock(ctx)
	}
	if err != nil {
		return err
	}
	defer func() {
		if ended := lease.held().Finish(ctx, err); ended != nil && !errors.Is(err, ended) {
			err = errors.Join(err, ended)
		}
	}()
	return fn(lease.Context(ctx))
}

// Share returns ctx, with which other goroutines may nest in its leases. They get in one at a time, or readers together.
// Each owns its nested lease, which is not shared in turn.
//
// They are not kept apart from the goroutine that holds the lease, so that one must only wait for them. They nest directly
// in the innermost lease of ctx, and wait for any other that is nested there.
func Share(ctx context.Context) context.Context { return held.Share(ctx) }

// Background returns a context for work that outlives the lock. It has the values of ctx, owns no lease, and is never
// cancelled.
func Background(ctx context.Context) context.Context {
	return WithoutLeases(context.WithoutCancel(ctx))
}

// WithoutLeases returns ctx, owning no lease, so that a call with it is treated like anybody else's. It still ends when
// ctx does, which for a lease's context is when the lock comes free. For work that must run after that, use [Background].
func WithoutLeases(ctx context.Context) context.Context { return held.WithoutLeases(ctx) }

// LeaseFrom returns the innermost lease on name that ctx owns and that has not been released, or nil. For a member of a
// MultiMutex it returns the lease on the whole set, and for the name of a Semaphore or an AnyMutex the lease on its slot.
func LeaseFrom(ctx context.Context, name string) *Lease { return (*Lease)(held.From(ctx, name)) }
