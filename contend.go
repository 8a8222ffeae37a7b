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

// contender competes for one name in Redis.
type contender struct {
	call
	name   string
	claim  *vote.Claim // nil between a withdrawal and the next attempt
	round  *vote.Round
	life   time.Duration // of its queue entries; 0 if it does not queue
	reason error         // why it has not won yet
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
		t.claim = vote.NewClaim(t.locker.backend, t.name, t.shared, value, max(t.cfg.TTL, t.cfg.MinHold))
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
	if err := t.locker.backend.Check(); err != nil {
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
	if err := t.locker.backend.Check(); err != nil {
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
func (t *contender) finish() (*hold, error) {
	var deadline time.Time
	for tries := 0; ; tries++ {
		if _, err := t.locker.await(t.ctx, t.round); err != nil {
			t.withdraw()
			return nil, err
		}
		s, again := t.round.Standing(), false
		if s.Result == vote.Granted || s.Result == vote.Founding {
			h, err := t.accept(s)
			if err != nil {
				t.withdraw()
			}
			if h != nil || err != nil {
				return h, err
			}
			if tries < yieldAfter {
				t.send(false)
				continue
			}
		} else if !t.failure(s) {
			// After a split vote the earliest caller keeps trying, and the others yield to it. A vote that only the
			// restart guard stopped may have crossed another caller's first use.
			split := errors.Is(t.reason, ErrLocked) && !s.Settled
			again = split && !s.Outdone || (split || s.Result == vote.Unavailable && s.Recovers) && tries < yieldAfter
		}
		if _, err := t.locker.await(t.ctx, t.withdraw()); errors.Is(err, ErrClosed) {
			return nil, err
		}
		if tries == 0 {
			deadline = time.Now().Add(t.timeout())
		}
		if !again || time.Now().After(deadline) {
			return nil, t.reason
		}
		if err := t.locker.sleep(t.ctx, t.reason, briefly(tries)); err != nil {
			return nil, err
		}
		t.send(false)
	}
}

// contend makes attempts until one wins, and calls refused after each that does not.
func (t *contender) contend(refused func(reason error)) (h *hold, err error) {
	for attempt, splits := 0, 0; h == nil && err == nil; attempt++ {
		if err = t.ctx.Err(); err != nil {
			err = gaveUp(t.reason, err)
			break
		}
		delay := min(max(t.cfg.Backoff(attempt), time.Millisecond), config.MaxDuration)
		// The entry must last through this vote, the delay, and the next attempt's way to the node.
		t.life = delay + 2*t.timeout()
		t.send(attempt == 0 && t.ctx.Done() == nil)
		h, err = t.follow(delay, &splits, refused)
	}
	if err != nil {
		t.withdraw()
	}
	return h, err
}

// follow waits on one attempt. It returns nil, nil when the next one is due.
func (t *contender) follow(delay time.Duration, splits *int, refused func(reason error)) (*hold, error) {
	var due time.Time // zero until the vote has ended: on a slow link, an earlier start would never let one finish
	var took time.Duration
	var timer <-chan time.Time
	partial := false
	for {
		s := t.round.Standing()
		switch s.Result {
		case vote.Undecided:
		case vote.Granted, vote.Founding:
			return t.accept(s)
		case vote.Unavailable:
			// It could not win even a free lock. Keeping its place would block those who can.
			if t.failure(s) {
				return nil, t.reason
			}
			refused(t.reason)
			t.withdraw()
			err := t.locker.sleep(t.ctx, t.reason, delay)
			t.ticket = time.Now()
			return nil, err
		case vote.Refused:
			now := time.Now()
			if due.IsZero() {
				if t.failure(s) {
					return nil, t.reason
				}
				refused(t.reason)
				if due, took = now.Add(delay), now.Sub(t.round.Sent); s.Expiry >= 0 {
					due = now.Add(min(delay, s.Expiry+time.Millisecond))
				}
			}
			if s.Partial && !partial {
				// The rest of a handover is usually on its way. If not, the next attempt gives these grants back.
				due = earlier(due, now.Add(took<<min(*splits, 8)+briefly(*splits)))
				partial = true
				*splits++
			}
			if s.Woken || !now.Before(due) {
				return nil, nil
			}
			timer = time.After(due.Sub(now))
		}
		if err := t.locker.wait(t.ctx, t.reason, t.round.Changed(), timer); err != nil {
			return nil, err
		}
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
