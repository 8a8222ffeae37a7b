package quorlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/vote"
	"github.com/quorlock/quorlock/watchdog"
)

// hold is one name that this process has in Redis: its validity and its renewal. Leases use it through grips. It
// outlives its first lease if that has nested ones, or if it is passed to the next local caller.
type hold struct {
	locker *Locker
	name   string
	cfg    *config.Config
	claim  *vote.Claim
	shared bool
	line   atomic.Pointer[line] // where it may be passed on, or nil

	mu     sync.Mutex // guards the fields below, and the nesting state of its grips
	watch  *watchdog.Watch
	ttl    time.Duration
	err    error     // why it is over
	fault  error     // why the last renewal failed
	since  time.Time // when its lease opened; zero before that, and between two local holders
	limit  time.Time // MaxHold, or zero
	keep   time.Time // MinHold, or zero
	root   *grip
	nested map[*grip]struct{}
}

// newHold starts to watch a claim whose vote, sent at the given time, has won a first term of ttl.
func newHold(m *mutex, name string, claim *vote.Claim, sent time.Time, ttl time.Duration) (*hold, error) {
	h := &hold{locker: m.locker, name: name, cfg: m.cfg, claim: claim, shared: m.shared, ttl: m.cfg.TTL}
	term := h.term(sent, ttl)
	if len(m.names) > 1 {
		term.RenewAt = sent.Add(ttl / 3) // while the other names are waited for, even without the watchdog
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	if h.watch, err = m.locker.dog.Watch(h, term); err != nil {
		return nil, ErrClosed
	}
	claim.Hold()
	return h, nil
}

func (h *hold) term(sent time.Time, ttl time.Duration) watchdog.Term {
	term := watchdog.Term{Until: h.cfg.Until(sent, ttl)}
	if !h.limit.IsZero() && !term.Until.Before(h.limit) {
		term.Until = h.limit
	} else if h.cfg.Watchdog || h.since.IsZero() && h.watch != nil {
		term.RenewAt = sent.Add(min(ttl/3, term.Until.Sub(sent)/2))
	}
	return term
}

// open makes g the hold's outermost grip, and starts the clocks of MinHold and MaxHold.
func (h *hold) open(g *grip, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil || !now.Before(h.watch.Until()) {
		return false
	}
	h.root, h.since = g, now
	if d := h.cfg.MinHold; d > 0 && now.Add(d).After(h.keep) {
		h.keep = now.Add(d)
	}
	if d := h.cfg.MaxHold; d > 0 && (h.limit.IsZero() || now.Add(d).Before(h.limit)) {
		h.limit = now.Add(d)
	}
	if !h.limit.IsZero() {
		h.watch.Shorten(h.limit)
	}
	return true
}

func (h *hold) until() time.Time { return h.watch.Until() }

func (h *hold) fullEnough() time.Duration { return fullEnough(&h.cfg.Terms, h.cfg.TTL) }

func (h *hold) timeout() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cfg.Timeout(h.ttl)
}

func (h *hold) cause() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// checkTTL says why the hold cannot be extended by ttl, if it cannot.
func (h *hold) checkTTL(ttl time.Duration) error {
	if ttl == 0 {
		return nil
	}
	if err := h.cfg.CheckTTL(ttl); err != nil {
		return invalid(err)
	}
	if q := h.claim.Quarantine; q > 0 && ttl > q {
		return invalidf("a TTL of %v is above the lease's quarantine of %v: see redlock.WithQuarantine", ttl, q)
	}
	return nil
}

// Ended implements watchdog.Target.
func (h *hold) Ended(cause error) {
	h.mu.Lock()
	err := errExpired
	switch {
	case errors.Is(cause, watchdog.ErrClosed):
		err = ErrClosed
	case !h.limit.IsZero() && !time.Now().Before(h.limit):
		err = errMaxHold
	case h.fault != nil:
		// As text only: a loss must not match ErrUnavailable.
		err = fmt.Errorf("%w (%s)", errExpired, h.fault.Error())
	}
	h.mu.Unlock()
	h.end(err)
}

// end ends the hold and its leases, for good. The key is left to Unlock or to expiry, as the work may still be running.
func (h *hold) end(err error) {
	h.mu.Lock()
	if h.err != nil {
		h.mu.Unlock()
		return
	}
	h.err = err
	h.watch.Stop()
	grips, since := append(make([]*grip, 0, 1+len(h.nested)), h.root), h.since
	for g := range h.nested {
		grips = append(grips, g)
	}
	h.mu.Unlock()

	for _, g := range grips {
		if g != nil {
			g.lease.end(err)
		}
	}
	// After Close the validity stands, so a late grant must not be taken for a stray and released.
	if !errors.Is(err, ErrClosed) {
		h.claim.Forget()
	}
	h.locker.endTurn(h)
	h.locker.events.ended(context.Background(), EventLost, h, since, err)
}

// Renew implements watchdog.Target.
func (h *hold) Renew(w *watchdog.Watch) {
	h.mu.Lock()
	wanted := h.cfg.Watchdog || h.since.IsZero()
	h.mu.Unlock()
	if wanted {
		h.renew(0, func(err error) {
			if err != nil {
				w.Failed()
			}
		})
	}
}

func (h *hold) extend(ttl time.Duration) <-chan error {
	done := make(chan error, 1)
	h.renew(ttl, func(err error) { done <- err })
	return done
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
	counted := result == vote.Granted && h.watch.Renewed(h.term(r.Sent, life))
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
	left := max(ttl, h.cfg.MinHold, time.Until(h.until()))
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
