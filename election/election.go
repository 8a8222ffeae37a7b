// Package election has one of several processes lead, and another take over when it stops.
//
//	err := election.Lead(ctx, locker.Mutex("scheduler"), func(ctx context.Context) error {
//		return schedule(ctx) // ctx ends if this process no longer leads
//	})
//
// To find out who leads, give each process a [quorlock.WithHolder] and call [quorlock.Locker.Watch].
//
// A leader that is paused past the end of its lease can go on for a moment beside its successor. Where that would do harm,
// have the guarded resource check [quorlock.Lease.Fence].
package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorlock/quorlock"
)

// retryDelay follows a Lock that gave up, which only a mutex with a MaxWait does.
const retryDelay = 50 * time.Millisecond

// Lead waits until it holds m, and runs term under the lease's context. If the lease is lost, that context ends, and Lead
// campaigns again once term has returned. The error of such a term is dropped.
//
// Lead returns when:
//   - term returns while it still leads, with term's error;
//   - ctx ends, with an error that matches ctx.Err();
//   - the Locker closes, with one that matches [quorlock.ErrClosed];
//   - m can never be locked, because of an invalid option or a bad password, say.
//
// It always waits for term first, and renews the lease meanwhile, so term may finish the work in hand after ctx has
// ended. It then unlocks, so that a successor starts at once. [quorlock.Locker.Shutdown] waits for a term and does not end
// it: cancel ctx first.
func Lead(ctx context.Context, m quorlock.Mutex, term func(context.Context) error) error {
	if m == nil || term == nil {
		return fmt.Errorf("%w: Lead needs a mutex and a function", quorlock.ErrInvalid)
	}
	for {
		var led bool
		var interrupted error // why the term's context ended before the term did
		err := quorlock.Do(ctx, m, func(ctx context.Context) error {
			led = true
			err := term(ctx)
			if ctx.Err() != nil {
				interrupted = context.Cause(ctx)
			}
			return err
		})
		switch {
		case !led && ctx.Err() != nil:
			return ctx.Err()
		case !led && gaveUp(err):
			pause(ctx, retryDelay)
		case ctx.Err() != nil:
			return including(err, ctx.Err())
		case errors.Is(interrupted, quorlock.ErrClosed):
			return including(err, interrupted)
		case errors.Is(interrupted, quorlock.ErrLost): // err cannot tell, as term may have lost some other lock
			continue
		default:
			return err
		}
	}
}

// including returns an error that matches both err and cause.
func including(err, cause error) error {
	switch {
	case err == nil:
		return cause
	case errors.Is(err, cause):
		return err
	}
	return errors.Join(err, cause)
}

// gaveUp reports whether Lock failed only because its MaxWait was over, so that waiting longer may help.
func gaveUp(err error) bool {
	var outage interface{ Permanent() bool }
	if errors.As(err, &outage) && outage.Permanent() {
		return false
	}
	return errors.Is(err, quorlock.ErrLocked) || errors.Is(err, quorlock.ErrUnavailable)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
