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
	since  time.Time // when EventAcquired was sent; zero before that, and between two local holders
	limit  time.Time // MaxHold, or zero
	keep   time.Time // MinHold, or zero
	root   *grip     // nil until its lease opens, and between two local holders
	nested map[*grip]struct{}
}

// newHold starts to watch a claim whose vote, sent at the given time, has won a first term of ttl.
func newHold(m *mutex, name string, claim *vote.Claim, sent time.Time, ttl time.Duration) (*hold, error) {
	h := &hold{locker: m.locker, name: name, cfg: m.cfg, claim: claim, shared: m.shared, ttl: m.cfg.TTL}
	term := h.term(sent, ttl, h.cfg.Watchdog || len(m.names) > 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	if h.watch, err = m.locker.dog.Watch(h, term); err != nil {
		return nil, ErrClosed
	}
	claim.Hold()
	return h, nil
}

// renews needs mu. Even without the watchdog, a name of a set is renewed while the others are waited for.
func (h *hold) renews() bool { return h.cfg.Watchdog || h.root == nil }

func (h *hold) term(sent time.Time, ttl time.Duration, renew bool) watchdog.Term {
	term := watchdog.Term{Until: h.cfg.Until(sent, ttl)}
	if !h.limit.IsZero() && !term.Until.Before(h.limit) {
		term.Until = h.limit
	} else if renew {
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
	h.root = g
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

// fullUntil is the last moment at which the hold has enough validity left to start a lease.
func (h *hold) fullUntil() time.Time { return h.until().Add(-h.cfg.FullEnough(h.cfg.TTL)) }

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
