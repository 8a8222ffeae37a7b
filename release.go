package quorlock

import (
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
)

// Unlock ends the lease, and releases the lock once its nested leases are unlocked too. It does so even if ctx is
// cancelled, takes no longer than about the node timeout, and never removes another holder's key.
//
// It returns nil; [ErrLost] if the lease was lost; [ErrReleased] on a second call; or [ErrUnavailable] if the release is
// unconfirmed, in which case it is retried in the background until the key would have expired.
func (l *Lease) Unlock(ctx context.Context) error {
	if !l.retire() {
		return ErrReleased
	}
	if errors.Is(l.Err(), ErrClosed) && !time.Now().Before(l.Until()) {
		l.setLoss(errExpired)
	}
	l.end(ErrReleased)
	if lost := l.lost(); lost != nil {
		l.loseAll(lost) // whoever ended the lease may not have got this far, and nothing lost may be passed on
	}

	var one [1]release
	releases := one[:0]
	for i := range l.grips {
		releases = append(releases, l.grips[i].letGo(len(l.grips) == 1))
	}
	var unconfirmed error
	for _, r := range releases {
		if err := r.confirm(ctx); errors.Is(err, ErrLost) {
			l.setLoss(err)
		} else if err != nil {
			unconfirmed = err
		}
	}
	if lost := l.lost(); lost != nil {
		return lost
	}
	return unconfirmed
}

// release is the end of one holder's use of a hold.
type release struct {
	hold  *hold       // nil if other leases still use it
	round *vote.Round // nil if it was passed on
	since time.Time   // zero if its end has been reported
}

// release passes the hold to the next local caller, or gives it back to Redis.
func (h *hold) release(inline bool) release {
	h.mu.Lock()
	rel, keep := release{hold: h}, h.keep
	if h.err == nil {
		rel.since = h.since
	}
	h.root, h.since = nil, time.Time{}
	passable := h.err == nil
	h.mu.Unlock()
	if passable && h.locker.pass(h) {
		return rel
	}

	h.mu.Lock()
	if h.err == nil {
		h.err = ErrReleased
		h.watch.Stop()
	}
	ttl := h.ttl
	h.mu.Unlock()
	// A renewal may be on its way, and an earlier term may have been longer.
	left := max(h.cfg.KeyLife(ttl), time.Until(h.until()))
	rel.round = h.claim.Release(keep, left, h.cfg.Timeout(ttl), inline)
	return rel
}

// confirm waits for Redis, and reports the release.
func (r release) confirm(ctx context.Context) (err error) {
	if r.hold == nil {
		return nil
	}
	kind := EventReleased
	if r.round != nil {
		switch r.round.Wait() {
		case vote.Unavailable:
			err = unavailable(r.round)
		case vote.Refused:
			// A key that expired on the release's way was not lost while it was in use.
			if time.Now().Before(r.hold.until()) {
				kind, err = EventLost, errRemoved
			}
		default:
		}
		r.round.Recycle()
	}
	r.hold.locker.events.ended(ctx, kind, r.hold, r.since, err)
	return err
}
