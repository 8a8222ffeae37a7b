package held

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/vote"
)

// errOutlived ends a nested lease that was not unlocked in time.
var errOutlived = fmt.Errorf("%w: the Do that it was nested in has returned", errs.ErrReleased)

// Unlock ends the lease, and gives back the Locks that no other lease uses.
func (l *Lease) Unlock(ctx context.Context) error { return l.unlock(ctx, false) }

// Abort is Unlock, and voids the MinHold of the names that are not nested.
func (l *Lease) Abort(ctx context.Context) error { return l.unlock(ctx, true) }

func (l *Lease) unlock(ctx context.Context, abort bool) error {
	if !l.unlocked.CompareAndSwap(false, true) {
		return errs.ErrReleased
	}
	now := time.Now()
	if errors.Is(l.errAt(now), errs.ErrClosed) && clock.Passed(l.Until(), now) {
		l.recordLoss(errs.ErrExpired)
	}
	if l.cause.CompareAndSwap(nil, &errs.ErrReleased) {
		l.announce(now)
	} else {
		settle(l)
	}

	// Unlock waits for the answer whatever becomes of ctx. One of several releases must not wait before the next is sent.
	var waiter context.Context
	if len(l.refs) == 1 {
		waiter = context.Background()
	}
	var one [1]release
	releases := one[:0]
	for i := range l.refs {
		rel := l.refs[i].leave(ctx, abort)
		rel.send(waiter)
		releases = append(releases, rel)
	}
	var unconfirmed error
	for _, rel := range releases {
		if err := rel.confirm(); errors.Is(err, errs.ErrLost) {
			l.recordLoss(err)
		} else if err != nil {
			unconfirmed = err
		}
	}
	return cmp.Or(l.lost(), unconfirmed)
}

// Finish is the end of Do. It unlocks the lease and all that are still nested in it, and returns what Do adds to its
// function's error workErr.
func (l *Lease) Finish(ctx context.Context, workErr error) error {
	_ = l.Unlock(ctx) // first, so that no more leases nest in it
	for i := range l.refs {
		for _, nested := range l.refs[i].sealNested() {
			// This may be the release that finds the key gone.
			if err := nested.Unlock(ctx); errors.Is(err, errs.ErrLost) && nested.Nested() {
				l.recordLoss(err)
			}
		}
	}
	if lost := l.lost(); lost != nil {
		return lost
	}
	// After Close the lock stays valid, so work that has succeeded all the same is not reported as failed.
	if cause := l.cause.Load(); cause == &errOutlived || workErr != nil && errors.Is(*cause, errs.ErrClosed) {
		return *cause
	}
	return nil
}

// sealNested ends the open leases below r, returns them to be unlocked, and makes sure that there will be no others.
func (r *Ref) sealNested() (leases []*Lease) {
	r.lock.mu.Lock()
	defer r.lock.mu.Unlock()
	for d := range below(r.child) {
		d.sealed = true
		if d.isOpen() {
			d.lease.cause.CompareAndSwap(nil, &errOutlived)
			leases = append(leases, d.lease)
		}
	}
	return leases
}

// Discard lets go of the Refs from number first on, in a lease that has not been committed. Before Open, they can then be
// attached again. It does not block, and returns the releases that it has sent.
func (l *Lease) Discard(ctx context.Context, first int) (sent []*vote.Round) {
	for i := first; i < len(l.refs); i++ {
		r := &l.refs[i]
		if !r.Attached() {
			continue
		}
		rel := r.leave(ctx, false)
		rel.send(nil) //nolint:staticcheck // nobody is waiting
		// A nested Ref may have been the last of its outermost one.
		rel.report.Finish(event.Released, nil)
		if rel.round != nil {
			sent = append(sent, rel.round)
		}
		if l.opened == 0 {
			*r = Ref{lease: l}
		}
	}
	return sent
}

// lost returns the error of a lease that was lost, even if only Unlock found out.
func (l *Lease) lost() error {
	if cause := l.cause.Load(); cause != nil && errors.Is(*cause, errs.ErrLost) {
		return *cause
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.extra == nil {
		return nil
	}
	return l.extra.loss
}

func (l *Lease) recordLoss(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if x := l.needExtra(); x.loss == nil {
		x.loss = err
	}
}

// release is what is left to do when a Ref has left its Lock.
type release struct {
	lock      *Lock          // nil if other Refs still use it
	successor Successor      // who may take it over, or nil
	fit       bool           // it can serve another lease
	report    *event.Pending // the end of an acquisition, or nil
	round     *vote.Round    // nil unless it went back to Redis
}

// leave ends r's use of its Lock, and lets waiting siblings in.
func (r *Ref) leave(ctx context.Context, abort bool) (rel release) {
	k := r.lock
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.state == left {
		return rel
	}
	r.state = left
	if abort && r.parent == nil {
		k.bounds = k.bounds.withKeep(time.Time{})
	}
	for r.state == left && r.child == nil {
		r.unlink()
		if r.parent == nil {
			rel.report = r.reportEnd(ctx)
			break
		}
		r = r.parent
		r.admitWaiting()
	}
	if k.refs == nil {
		k.inUse = false
		rel.lock = k
		rel.successor = k.successor
		rel.fit = k.cause == nil && !k.extended
	}
	return rel
}

// send hands a Lock that nobody uses to the next local caller, or gives it back to Redis. waiter is the context of a
// caller that has nothing to do but wait for the answer, or nil.
func (rel *release) send(waiter context.Context) {
	k := rel.lock
	if k == nil || rel.successor != nil && rel.successor.Take(rel.fit) {
		return
	}
	k.mu.Lock()
	_, first := k.end(errs.ErrReleased)
	ttl, keep := k.ttl, k.bounds.keep()
	k.mu.Unlock()
	rel.round = k.claim.Release(keep, k.cfg().Timeouts(ttl), waiter)
	if first {
		k.retire(true)
	}
}

// confirm waits for Redis, and reports the release.
func (rel *release) confirm() (err error) {
	if rel.round != nil {
		err = rel.lock.awaitRelease(rel.round)
	}
	if errors.Is(err, errs.ErrLost) {
		rel.report.Finish(event.Lost, err)
	} else {
		rel.report.Finish(event.Released, err)
	}
	return err
}
