package quorlock

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// contender competes for one name in Redis: briefly for TryLock (try.go), and as a pursuit for Lock.
type contender struct {
	call
	name   string
	claim  *vote.Claim // nil between a withdrawal and the next attempt
	round  *vote.Round
	life   time.Duration // of its queue entries; 0 if it does not queue
	reason error         // why it has not won yet
}

// ttl is the length of the first term. MaxHold shortens it, so that a hung holder does not block others for a whole TTL.
func (t *contender) ttl() time.Duration {
	if t.cfg.MaxHold > 0 && len(t.names) == 1 {
		return t.cfg.Covering(t.cfg.MaxHold+t.timeout(), t.cfg.TTL)
	}
	return t.cfg.TTL
}

// send makes an attempt. With inline it may make the round trip itself, if nothing can cancel that.
func (t *contender) send(inline bool) {
	if t.claim != nil && t.claim.Spent() {
		t.withdraw()
	}
	if t.claim == nil {
		value := node.NewValue(t.ticket, t.cfg.Holder)
		t.claim = t.locker.panel.NewClaim(t.name, t.shared, value, t.cfg.KeyLife(t.cfg.TTL))
	}
	t.round = t.claim.Attempt(t.cfg.KeyLife(t.ttl()), t.life, t.timeout(), inline && t.ctx.Done() == nil)
}

func (t *contender) withdraw() *vote.Round {
	if t.claim == nil {
		return nil
	}
	claim := t.claim
	t.claim = nil
	return claim.Withdraw(t.cfg.KeyLife(t.cfg.TTL), t.timeout())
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
	if err := t.locker.check(); err != nil {
		return nil, err
	}
	ttl := t.ttl()
	left := time.Until(t.cfg.Until(t.round.Sent, ttl))
	if left <= 0 || !s.Direct && left < t.cfg.FullEnough(ttl) {
		t.reason = errTooSlow
		return nil, nil
	}
	sent := t.round.Sent
	t.round = nil // the claim recycles it
	return newHold(t.mutex, t.name, t.claim, sent, ttl)
}

// explain records why an attempt that is Refused or Unavailable has not won. It returns that reason if it is final.
func (t *contender) explain(s vote.Standing) error {
	if err := t.locker.check(); err != nil {
		return err
	}
	if s.Result == vote.Refused || s.Held {
		t.reason = ErrLocked
		return nil
	}
	reason := unavailable(t.round)
	if t.reason = reason; reason.incurable {
		return reason
	}
	return nil
}
