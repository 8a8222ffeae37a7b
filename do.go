package quorlock

import (
	"context"
	"errors"
)

// Do locks m, runs fn with the lease's context, and unlocks after fn returns or panics.
//
// Once fn has run, Do returns its error, joined with [ErrLost] if the lease was lost before fn returned. A release that
// Redis does not confirm goes to the [Observer] only, so that finished work is not retried because of it. If fn detaches
// the lease, it is not unlocked. If fn takes other locks, an ErrLocked or ErrUnavailable from Do may be its own.
func Do(ctx context.Context, m Mutex, fn func(context.Context) error) (err error) {
	if m == nil || fn == nil {
		return invalidf("Do needs a mutex and a function")
	}
	lease, err := m.Lock(ctx)
	if err != nil {
		return err
	}
	defer func() {
		_ = lease.Unlock(ctx)
		if lost := lease.lost(); lost != nil && !errors.Is(err, lost) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(lease.Context(ctx))
}
