package quorlock

import (
	"cmp"
	"context"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
	"github.com/quorlock/quorlock/watchdog"
)

// Extend renews the lease now, and makes ttl its TTL from here on; 0 keeps the TTL. It never shortens the time already
// granted and never revives a lost lease. After [ErrUnavailable] the lease is as it was.
//
// On a quorum, a ttl above the lease's quarantine is [ErrInvalid]: the restart guard could not protect it.
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	holds := holdsOf(l.grips, func(*grip) bool { return true })
	if ttl != 0 {
		for _, h := range holds {
			if err := h.checkTTL(ttl); err != nil {
				return err
			}
			h.locker.endTurn(h) // it will no longer have the next caller's terms
		}
	}
	if err := cmp.Or(l.Err(), abandoned(ctx)); err != nil {
		return err
	}
	var failure error
	err := renewAll(ctx, holds, ttl, func(_ *hold, err error) { failure = err })
	return cmp.Or(l.Err(), err, failure)
}

// checkTTL says why the hold cannot be extended by ttl, if it cannot.
func (h *hold) checkTTL(ttl time.Duration) error {
	if err := h.cfg.CheckTTL(ttl); err != nil {
		return invalid(err)
	}
	if q := h.claim.Quarantine; q > 0 && ttl > q {
		return invalidf("a TTL of %v is above the lease's quarantine of %v: see redlock.WithQuarantine", ttl, q)
	}
	return nil
}

// Renew implements watchdog.Target.
func (h *hold) Renew(w *watchdog.Watch) {
	h.mu.Lock()
	wanted := h.renews()
	h.mu.Unlock()
	if wanted {
		h.renew(0, func(err error) {
			if err != nil {
				w.Failed()
			}
		})
	}
}

// renewAll renews holds at once, and calls failed for each that was not renewed. It returns an error if ctx ends first.
func renewAll(ctx context.Context, holds []*hold, ttl time.Duration, failed func(*hold, error)) error {
	errs, done := make([]error, len(holds)), make(chan int, len(holds))
	for i, h := range holds {
		h.renew(ttl, func(err error) {
			errs[i] = err
			done <- i
		})
	}
	for range holds {
		select {
		case i := <-done:
			if errs[i] != nil {
				failed(holds[i], errs[i])
			}
		case <-ctx.Done():
			return abandoned(ctx)
		}
	}
	return nil
}

// renew asks for a new term, and makes ttl the hold's TTL if it is not 0 and the vote wins. It does not block.
func (h *hold) renew(ttl time.Duration, done func(error)) {
	h.mu.Lock()
	err, life := h.err, ttl
	if life == 0 {
		life = h.ttl
	}
	timeout, inRedis := h.cfg.Timeout(life), life
	if !h.limit.IsZero() {
		life = h.cfg.Covering(max(time.Until(h.limit), 0), life)
		inRedis = life
	}
	if !h.keep.IsZero() {
		inRedis = max(life, time.Until(h.keep))
	}
	h.mu.Unlock()
	if err != nil {
		done(err)
		return
	}
	h.claim.Renew(inRedis, timeout, func(r *vote.Round) {
		done(h.renewed(r, life, ttl))
	})
}

func (h *hold) renewed(r *vote.Round, life, newTTL time.Duration) error {
	result := r.Result()
	var fault error
	if result == vote.Unavailable {
		fault = unavailable(r)
	}
	h.mu.Lock()
	h.fault = fault
	counted := result == vote.Granted && h.watch.Renewed(h.term(r.Sent, life, h.renews()))
	if counted && newTTL > 0 {
		h.ttl = newTTL
	}
	h.mu.Unlock()

	switch {
	case counted:
		h.claim.Repair(r, life/3+2*r.Timeout)
		h.locker.events.renewed(h, r.Sent, nil)
		return nil
	case fault != nil:
		h.locker.events.renewed(h, r.Sent, fault)
		return fault
	case result == vote.Refused:
		h.end(errRemoved)
	case time.Now().Before(h.until()): // only Close stops the watch of a hold that is valid and not over
		h.Ended(watchdog.ErrClosed)
	default:
		h.Ended(watchdog.ErrExpired)
	}
	return h.cause()
}
