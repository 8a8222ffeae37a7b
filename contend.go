package quorlock

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// yieldAfter is how often TryLock repeats a split vote in which an earlier caller also has a share.
const yieldAfter = 3

// quietFrom is the step of the backoff at which a waiter starts if it can expect a message: early polls would add
// nothing but load.
const quietFrom = 3

// contender competes for one name in Redis.
type contender struct {
	call
	name   string
	claim  *vote.Claim // nil between a withdrawal and the next attempt
	round  *vote.Round
	life   time.Duration // of its queue entries; 0 if it does not queue
	reason error         // why it has not won yet
	step   int           // of the backoff
	splits int           // attempts that ended with a partial grant
}

func (c *call) newTry(name string) *contender {
	return &contender{call: *c, name: name, reason: errNoAnswer}
}

func (t *contender) timeout() time.Duration { return t.cfg.Timeout(t.cfg.TTL) }

// ttl is the length of the first term. MaxHold shortens it, so that a hung holder does not block others for a whole TTL.
func (t *contender) ttl() time.Duration {
	if t.cfg.MaxHold > 0 && len(t.names) == 1 {
		return t.cfg.Covering(t.cfg.MaxHold+t.timeout(), t.cfg.TTL)
	}
	return t.cfg.TTL
}

func (t *contender) send(inline bool) {
	if t.claim != nil && t.claim.Spent() {
		t.withdraw()
	}
	if t.claim == nil {
		value := node.NewValue(t.ticket, t.cfg.Holder)
		t.claim = t.locker.panel.NewClaim(t.name, t.shared, value, max(t.cfg.TTL, t.cfg.MinHold))
	}
	t.round = t.claim.Attempt(max(t.ttl(), t.cfg.MinHold), t.life, t.timeout(), inline)
}

func (t *contender) withdraw() *vote.Round {
	if t.claim == nil {
		return nil
	}
	claim := t.claim
	t.claim = nil
	return claim.Withdraw(max(t.cfg.TTL, t.cfg.MinHold), t.timeout())
}

// accept turns a won attempt into a hold. It returns nil, nil if the grant is too old, and another attempt must
// replace it.
func (t *contender) accept(s vote.Standing) (*hold, error) {
	if s.Result == vote.Founding {
		if _, err := t.locker.await(t.ctx, t.round.Found()); err != nil {
			return nil, err
		}
		s.Direct = false
	}
	if err := t.locker.panel.Check(); err != nil {
		return nil, invalid(err)
	}
	ttl := t.ttl()
	left := time.Until(t.cfg.Until(t.round.Sent, ttl))
	if left <= 0 || !s.Direct && left < fullEnough(&t.cfg.Terms, ttl) {
		t.reason = errTooSlow
		return nil, nil
	}
	return newHold(t.mutex, t.name, t.claim, t.round.Sent, ttl)
}

// fullEnough is the validity that a new lease must have left: 90% of ttl, unless the drift margin leaves no room.
func fullEnough(terms *config.Terms, ttl time.Duration) time.Duration {
	return min(ttl-ttl/10, ttl-terms.Drift(ttl)-ttl/20)
}

// failure returns why an attempt that is Refused or Unavailable has not won, and whether that is final.
func (t *contender) failure(s vote.Standing) (final bool) {
	if err := t.locker.panel.Check(); err != nil {
		t.reason = invalid(err)
		return true
	}
	if s.Result == vote.Refused || s.Held {
		t.reason = ErrLocked
		return false
	}
	reason := unavailable(t.round)
	t.reason = reason
	return reason.incurable
}

// finish completes a TryLock whose first attempt has been sent.
func (t *contender) finish() (h *hold, err error) {
	for tries, began := 0, t.round.Sent; ; tries++ {
		if _, err = t.locker.await(t.ctx, t.round); err != nil {
			break
		}
		s := t.round.Standing()
		won := s.Result == vote.Granted || s.Result == vote.Founding
		if won {
			if h, err = t.accept(s); h != nil || err != nil {
				break
			}
		}
		again := won && tries < yieldAfter || !won && !t.failure(s) && t.insists(s, tries, time.Since(began))
		if !won || !again {
			// A context that ends here leaves the reason as it is.
			_, _ = t.locker.await(t.ctx, t.withdraw())
			if !again {
				return nil, t.reason
			}
			if err = t.locker.sleep(t.ctx, t.reason, briefly(tries)); err != nil {
				break
			}
		}
		t.send(false)
	}
	if err != nil {
		t.withdraw()
	}
	return h, err
}

// insists reports whether a TryLock that has failed so often, for so long, tries again.
func (t *contender) insists(s vote.Standing, tries int, took time.Duration) bool {
	switch {
	case !errors.Is(t.reason, ErrLocked):
		// A vote that only the restart guard stopped may have crossed another caller's first use.
		return s.Recovers && tries < yieldAfter && took < 2*t.timeout()
	case s.Settled:
		return false
	case s.Outdone:
		return tries < yieldAfter && took < t.timeout()
	}
	// The earliest caller in a split vote outlasts the others, so that somebody wins.
	return tries < 3*yieldAfter || took < t.timeout()
}

// contend makes attempts until one wins, and calls refused after each that does not.
func (t *contender) contend(refused func(reason error)) (h *hold, err error) {
	for ; h == nil && err == nil; t.step++ {
		if err = t.ctx.Err(); err != nil {
			err = gaveUp(t.reason, err)
			break
		}
		// The entry must last through this vote, the delay, and the next attempt's way to the node.
		delay := t.delay()
		t.life = delay + 2*t.timeout()
		t.send(t.step == 0 && t.ctx.Done() == nil)
		h, err = t.follow(delay, refused)
	}
	if err != nil {
		t.withdraw()
	}
	return h, err
}

func (t *contender) delay() time.Duration {
	return min(max(t.cfg.Backoff(t.step), time.Millisecond), config.MaxDuration)
}

// follow waits on one attempt. It returns nil, nil when the next one is due.
func (t *contender) follow(delay time.Duration, refused func(reason error)) (*hold, error) {
	var ended, due time.Time // zero until the vote has ended: on a slow link, an earlier start would never let one finish
	var timer <-chan time.Time
	for partial := false; ; {
		s := t.round.Standing()
		if s.Result == vote.Granted || s.Result == vote.Founding {
			return t.accept(s)
		}
		if s.Result == vote.Unavailable || s.Result == vote.Refused && ended.IsZero() {
			if t.failure(s) {
				return nil, t.reason
			}
			refused(t.reason)
			ended = time.Now()
			due = ended.Add(t.pause(s, delay))
		}
		if s.Result == vote.Unavailable {
			// It could not win even a free lock. Keeping its place would block those who can.
			t.withdraw()
			err := t.locker.sleep(t.ctx, t.reason, delay)
			t.ticket = time.Now()
			return nil, err
		}
		if s.Result == vote.Refused {
			if s.Partial && !partial {
				// The rest of a handover is usually on its way. If not, the next attempt gives these grants back.
				due = earlier(due, time.Now().Add(ended.Sub(t.round.Sent)<<min(t.splits, 8)+briefly(t.splits)))
				partial = true
				t.splits++
			}
			if s.Woken || time.Until(due) <= 0 {
				return nil, nil
			}
			timer = time.After(time.Until(due))
		}
		if err := t.locker.wait(t.ctx, t.reason, t.round.Changed(), timer); err != nil {
			return nil, err
		}
	}
}

// pause is the time from a refusal to the next attempt.
func (t *contender) pause(s vote.Standing, delay time.Duration) time.Duration {
	if s.Result == vote.Refused && s.Expects && t.step < quietFrom {
		t.step = quietFrom
		delay = min(t.delay(), delay+t.timeout()/2) // within the life of its entry
	}
	if s.Expiry >= 0 {
		return min(delay, s.Expiry+time.Millisecond)
	}
	return delay
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
