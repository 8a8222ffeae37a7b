package held

import (
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// This file has the questions that a Lock puts to the nodes.

// sendRenewal asks for term. done is called again if a renewal that has timed out is answered while the Lock is valid.
func (k *Lock) sendRenewal(term vote.Term, timeouts vote.Timeouts, done func(renewal)) {
	k.claim.Renew(term, k.until(), timeouts, func(round *vote.Round) {
		r := renewal{lock: k, ttl: term.TTL, sent: round.Sent}
		switch round.Result() {
		case quorum.Granted:
		case quorum.Refused:
			r.err = errs.ErrRemoved
		default:
			r.err = round.Unavailable()
		}
		done(r)
	})
}

// awaitRelease returns ErrRemoved if the key was gone too early, and ErrUnavailable if too few nodes confirmed.
func (k *Lock) awaitRelease(round *vote.Round) error {
	result, err := round.Finish()
	// A key that expired on the release's way was not lost while it was in use.
	if result == quorum.Refused && time.Now().Before(k.until()) {
		return errs.ErrRemoved
	}
	return err
}

// Drawn is the first step of a fence on one Lock.
type Drawn struct {
	Number  int64 // 0 if there is none
	Settled bool  // enough counters have reached Number
}

// takeDrawn returns the number that came with the lock. It is good for one lease.
func (k *Lock) takeDrawn() Drawn {
	k.mu.Lock()
	defer k.mu.Unlock()
	drawn := k.drawn
	k.drawn = Drawn{}
	return drawn
}

// drawFence returns a number that is above every earlier fence of all the locks.
func (k *Keeper) drawFence(ctx context.Context, locks []*Lock) (int64, error) {
	drawn := map[*Lock]Drawn{}
	var undrawn []*Lock
	for _, lock := range locks {
		drawn[lock] = lock.takeDrawn()
		if drawn[lock].Number == 0 {
			undrawn = append(undrawn, lock)
		}
	}
	err := k.raiseCounters(ctx, undrawn, 0, func(lock *Lock, r *vote.Round) {
		number, settled := r.Drawn()
		drawn[lock] = Drawn{number, settled}
	})
	if err != nil {
		return 0, err
	}
	var fence int64
	for _, d := range drawn {
		fence = max(fence, d.Number)
	}
	// Every counter that the next holder may read must reach the number.
	var behind []*Lock
	for _, lock := range locks {
		if drawn[lock] != (Drawn{Number: fence, Settled: true}) {
			behind = append(behind, lock)
		}
	}
	return fence, k.raiseCounters(ctx, behind, fence, func(*Lock, *vote.Round) {})
}

// raiseCounters runs one step of a fence on all locks at once, and calls won with each one's round.
func (k *Keeper) raiseCounters(ctx context.Context, locks []*Lock, floor int64, won func(*Lock, *vote.Round)) error {
	rounds := make([]*vote.Round, len(locks))
	for i, lock := range locks {
		rounds[i] = lock.sendFence(floor)
	}
	for i, lock := range locks {
		call := vote.Call{Ctx: ctx, Closed: k.closed, Timeouts: rounds[i].Timeouts}
		r, err := call.Persist(rounds[i], func() *vote.Round { return lock.sendFence(floor) }, errs.ErrRemoved)
		if errors.Is(err, errs.ErrLost) {
			if errors.Is(lock.err(), errs.ErrReleased) {
				continue // unlocked meanwhile, so no lease needs its number
			}
			settle(lock.fail(err)...)
		}
		if err != nil {
			return err
		}
		won(lock, r)
	}
	return nil
}

func (k *Lock) sendFence(floor int64) *vote.Round {
	k.mu.Lock()
	term := k.keyTerm(k.ttl)
	k.mu.Unlock()
	return k.claim.Fence(floor, term, k.cfg().Timeouts(term.TTL))
}

// keyTerm returns what to ask the nodes for, to get a term of ttl. A node that has lost the key must get it back for all
// of MinHold, and of an earlier term that was longer. It needs mu.
func (k *Lock) keyTerm(ttl time.Duration) vote.Term {
	term := vote.Term{TTL: ttl, KeyLife: ttl}
	if !k.bounds.keep().IsZero() {
		term.KeyLife = max(ttl, time.Until(k.bounds.keep()))
	}
	if left := time.Until(k.until()); left > ttl-k.cfg().Drift(ttl) {
		term.KeyLife = max(term.KeyLife, k.cfg().Covering(left, config.MaxDuration))
	}
	return term
}
