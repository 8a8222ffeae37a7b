package held

import (
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// This file has the questions that a Lock puts to the nodes.

// sendRenewal makes the key last keyLife, for a term of ttl.
func (k *Lock) sendRenewal(ttl, keyLife, timeout time.Duration, done func(renewal)) {
	k.claim.Renew(keyLife, timeout, func(round *vote.Round) {
		r := renewal{lock: k, ttl: ttl, sent: round.Sent}
		switch round.Result() {
		case vote.Granted:
			if k.err() == nil {
				k.claim.Repair(round, ttl/3+2*timeout)
			}
		case vote.Refused:
			r.err = errs.ErrRemoved
		default:
			r.err = Unavailable(round)
		}
		done(r)
	})
}

// sendRelease gives the key up, as of keep if that is later.
func (k *Lock) sendRelease(waiter context.Context, ttl time.Duration, keep time.Time) *vote.Round {
	// A renewal may be on its way, and an earlier term may have been longer.
	keyLife := max(k.cfg().KeyLife(ttl), time.Until(k.until()))
	return k.claim.Release(keep, keyLife, k.cfg().Timeout(ttl), waiter != nil && waiter.Done() == nil)
}

// awaitRelease returns ErrRemoved if the key was gone too early, and ErrUnavailable if too few nodes confirmed.
func (k *Lock) awaitRelease(round *vote.Round) error {
	defer round.Recycle()
	switch round.Wait() {
	case vote.Unavailable:
		return Unavailable(round)
	case vote.Refused:
		// A key that expired on the release's way was not lost while it was in use.
		if time.Now().Before(k.until()) {
			return errs.ErrRemoved
		}
	default:
	}
	return nil
}

// drawFence returns a number that is above every earlier fence of all the locks.
func (k *Keeper) drawFence(ctx context.Context, locks []*Lock) (int64, error) {
	number, err := k.raiseCounters(ctx, locks, 0)
	// Every counter that the next holder may read must reach the number.
	if err == nil && len(locks)*k.nodes > 1 {
		_, err = k.raiseCounters(ctx, locks, number)
	}
	return number, err
}

// raiseCounters runs one step of a fence on all locks at once, and returns the highest counter.
func (k *Keeper) raiseCounters(ctx context.Context, locks []*Lock, floor int64) (highest int64, err error) {
	rounds := make([]*vote.Round, len(locks))
	for i, lock := range locks {
		rounds[i] = lock.claim.Fence(floor, lock.timeout())
	}
	for i, lock := range locks {
		again := func() *vote.Round { return lock.claim.Fence(floor, lock.timeout()) }
		r, err := Persist(ctx, k.closed, rounds[i], again, errs.ErrRemoved)
		if errors.Is(err, errs.ErrLost) {
			if errors.Is(lock.err(), errs.ErrReleased) {
				continue // unlocked meanwhile, so no lease needs its number
			}
			settle(lock.fail(err)...)
		}
		if err != nil {
			return 0, err
		}
		for _, d := range r.Details(node.Yes) {
			highest = max(highest, d.Fence)
		}
	}
	return highest, nil
}

// Unavailable is the error of a round in which too few nodes could vote.
func Unavailable(r *vote.Round) *errs.Unavailable {
	faults, incurable := r.Faults()
	err := &errs.Unavailable{Final: incurable}
	for _, f := range faults {
		err.Faults = append(err.Faults, errs.Fault(f))
	}
	return err
}

// Await returns the result of r, unless ctx ends or closed is closed first.
func Await(ctx context.Context, closed <-chan struct{}, r *vote.Round) (vote.Result, error) {
	for {
		if result := r.Result(); result != vote.Undecided {
			return result, nil
		}
		select {
		case <-r.Changed():
		case <-ctx.Done():
			return vote.Undecided, errs.Abandoned(ctx)
		case <-closed:
			return vote.Undecided, errs.ErrClosed
		}
	}
}

// Persist repeats a round that is safe to repeat while it is Unavailable, for about one node timeout. That rides out a
// slot's migration or a reconnection. r is its first run, and refused the error for a refusal.
func Persist(ctx context.Context, closed <-chan struct{}, r *vote.Round, again func() *vote.Round, refused error) (*vote.Round, error) {
	deadline := r.Sent.Add(r.Timeout)
	for attempt := 0; ; attempt++ {
		result, err := Await(ctx, closed, r)
		switch {
		case err != nil:
			return nil, err
		case result == vote.Granted:
			return r, nil
		case result == vote.Refused:
			return nil, refused
		}
		reason, pause := Unavailable(r), config.Exponential(2*time.Millisecond, 50*time.Millisecond)(attempt)
		if reason.Final || time.Until(deadline) < pause {
			return nil, reason
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, errs.GaveUp(reason, ctx.Err())
		case <-closed:
			return nil, errs.ErrClosed
		}
		r = again()
	}
}
