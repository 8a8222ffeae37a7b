package held

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/watchdog"
)

// renewal is one vote for a new term.
type renewal struct {
	lock *Lock
	ttl  time.Duration // of the term
	sent time.Time
	err  error // nil if it won; ErrRemoved if it was refused
}

// term returns the validity that a vote for ttl grants. It needs mu.
func (k *Lock) term(sent time.Time, ttl time.Duration) watchdog.Term {
	until := k.cfg().Until(sent, ttl)
	if !k.bounds.limit().IsZero() && !until.Before(k.bounds.limit()) {
		return watchdog.Term{Until: k.bounds.limit()}
	}
	return watchdog.Term{Until: until, RenewAt: sent.Add(min(k.cfg().RenewEvery(ttl), until.Sub(sent)/2))}
}

// Renew implements watchdog.Target.
func (k *Lock) Renew(w *watchdog.Watch) {
	k.mu.Lock()
	// Even without the watchdog, a name of a set is renewed while the others are waited for.
	wanted := k.cfg().Watchdog || !k.inUse
	k.mu.Unlock()
	if !wanted {
		return
	}
	k.renew(0, func(r renewal) {
		if r.err != nil {
			k.renewalFailed(r)
			w.Failed()
			return
		}
		k.renewalWon(r, 0)
	})
}

// renew asks for a term of ttl, or of the Lock's TTL if that is 0. It does not block.
func (k *Lock) renew(ttl time.Duration, done func(renewal)) {
	k.mu.Lock()
	ended := k.cause
	ttl = cmp.Or(ttl, k.ttl)
	timeouts := k.cfg().Timeouts(ttl)
	if !k.bounds.limit().IsZero() {
		ttl = k.cfg().Covering(max(time.Until(k.bounds.limit()), 0), ttl)
	}
	term := k.keyTerm(ttl)
	k.mu.Unlock()
	if ended != nil {
		done(renewal{lock: k, err: ended})
		return
	}
	k.sendRenewal(term, timeouts, done)
}

// renewalWon moves the validity on, and makes newTTL the Lock's TTL unless it is 0. A win after the end of the old
// validity does not count: there was a gap, in which the holder may have been told to stop.
func (k *Lock) renewalWon(r renewal, newTTL time.Duration) {
	k.mu.Lock()
	k.fault = nil
	counted := k.watch.Renewed(k.term(r.sent, r.ttl))
	if counted && newTTL > 0 {
		k.setTTL(newTTL)
	}
	if counted {
		k.reportRenewal(r)
	}
	k.mu.Unlock()

	switch {
	case counted:
	case clock.Passed(k.until(), time.Now()):
		k.expire()
	default: // only Close stops the watch of a Lock that is valid and has not ended
		settle(k.fail(errs.ErrClosed)...)
	}
}

// renewalFailed loses the Lock if the vote was refused. After an outage there is still time to try again.
func (k *Lock) renewalFailed(r renewal) {
	if !errors.Is(r.err, errs.ErrUnavailable) {
		settle(k.fail(r.err)...)
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fault = r.err
	k.reportRenewal(r)
}

// reportRenewal also reports the holds that have become unusually long. None gets that long without a renewal, so
// this needs no timer. It needs mu.
func (k *Lock) reportRenewal(r renewal) {
	events := k.events()
	if events == nil {
		return
	}
	ctx, now := context.Background(), time.Now()
	renewed := event.Event{Kind: event.Renewed, Name: k.name, Shared: k.spec.Shared, Duration: now.Sub(r.sent), Err: r.err}
	if k.refs != nil && k.refs.next == nil {
		renewed.ID = k.refs.id
	}
	events.Emit(ctx, renewed)

	for ref := k.refs; ref != nil; ref = ref.next {
		l := ref.lease
		if ref.id != 0 && l.Age(now) >= k.cfg().Long() && l.reported.CompareAndSwap(false, true) {
			e := ref.event(event.LongHold, l.Age(now))
			e.Name = l.spec.Name()
			e.Site = l.caller.Site
			events.Emit(ctx, e)
		}
	}
}

// Extend renews the lease now, and makes ttl its TTL unless that is 0.
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	locks := make([]*Lock, len(l.refs))
	for i := range l.refs {
		locks[i] = l.refs[i].lock
		if ttl == 0 {
			continue
		}
		if err := l.refs[i].allowTTL(ttl); err != nil {
			return err
		}
	}
	if err := cmp.Or(l.Err(), errs.Abandoned(ctx)); err != nil {
		return err
	}
	err := renewAll(ctx, locks, ttl)
	return cmp.Or(l.Err(), err)
}

// allowTTL prepares the Lock for an Extend by ttl, or says why that is invalid.
func (r *Ref) allowTTL(ttl time.Duration) error {
	k := r.lock
	if err := k.cfg().CheckTTL(ttl); err != nil {
		return errs.Invalid(err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.isOpen() {
		k.extended = true
	}
	return nil
}

// Freshen renews the names that were held while the lease waited for others, so that it opens with a full TTL.
func (l *Lease) Freshen(ctx context.Context) error {
	var stale []*Lock
	for _, r := range l.own() {
		if time.Now().After(r.lock.FullUntil()) {
			stale = append(stale, r.lock)
		}
	}
	return renewAll(ctx, stale, 0)
}

// renewAll renews locks at once. Unless all votes win none counts, so that a set keeps one TTL.
func renewAll(ctx context.Context, locks []*Lock, ttl time.Duration) error {
	answers := make([]chan renewal, len(locks))
	for i, k := range locks {
		answers[i] = make(chan renewal, 1)
		k.renew(ttl, func(r renewal) {
			if r.err != nil {
				k.renewalFailed(r) // at once, as a loss must not wait for the other names
			}
			select {
			case answers[i] <- r:
			default: // a late win, after the failure was reported
			}
		})
	}
	won := make([]renewal, len(locks))
	var failure error
	for i := range locks {
		select {
		case won[i] = <-answers[i]:
			failure = cmp.Or(failure, won[i].err)
		case <-ctx.Done():
			return errs.Abandoned(ctx)
		}
	}
	if failure != nil {
		return failure
	}
	for _, r := range won {
		r.lock.renewalWon(r, ttl)
	}
	return nil
}
