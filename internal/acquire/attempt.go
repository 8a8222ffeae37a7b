package acquire

import (
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// request is a call's attempts at one name in Redis.
type request struct {
	ref       *held.Ref // which the win attaches
	name      string
	ticket    time.Time           // its place in the nodes' queues
	local     *queue              // the local queue that it is the head of; nil if it does not wait, and so does not queue in Redis
	inSet     bool                // it is sent together with others, which have passed the throttle as one
	gone      func(released bool) // for the Grant
	meanwhile func()              // runs while the first attempt is on its way, or nil
	reason    error               // why it has not won yet

	claim *vote.Claim // nil between a withdrawal and the next attempt
	round *vote.Round // the current attempt; nil if the next is still to be sent
	retries
}

func (c *call) newRequest(ref *held.Ref, name string) request {
	return request{ref: ref, name: name, ticket: c.began, reason: errs.ErrNoAnswer}
}

func (r *request) waits() bool { return r.local != nil }

// compete makes attempts until one wins or the request gives up. It is the loop of Lock and of TryLock.
func (c *call) compete(r *request) (*held.Lock, error) {
	for ; ; r.attempts++ {
		s, err := c.attempt(r)
		if err == nil && s.Won() {
			var lock *held.Lock
			if lock, err = c.accept(r, s); lock != nil {
				return lock, nil
			}
		}
		if err == nil {
			err = c.beforeRetry(r, s)
		}
		if err != nil {
			c.withdraw(r)
			return nil, err
		}
		r.round = nil
	}
}

// attempt returns how one attempt ends. A refused one stays in the nodes' queues until the next is due, if the request
// waits, and may yet win there.
func (c *call) attempt(r *request) (vote.Standing, error) {
	if err := c.vote(r); err != nil {
		return vote.Standing{}, err
	}
	s := r.round.Standing()
	if s.Result != quorum.Refused {
		return s, nil
	}
	if !r.waits() {
		return c.hearOut(r, s), nil
	}
	if err := c.explain(r, s); err != nil {
		return s, err
	}
	for c.planWait(r, s); s.Result == quorum.Refused; s = r.round.Standing() {
		left := r.untilDue(s)
		if left <= 0 {
			break
		}
		if err := c.wait(c.ctx, r.reason, r.round.Changed(), time.After(left)); err != nil {
			return s, err
		}
	}
	return s, nil
}

// hearOut waits until a refusal shows whether somebody holds the lock or the vote is split. Half of an even number of nodes
// are enough to refuse, and too few to tell.
func (c *call) hearOut(r *request, s vote.Standing) vote.Standing {
	for s.Result == quorum.Refused && !s.Settled && !s.Heard && c.wait(c.ctx, r.reason, r.round.Changed(), nil) == nil {
		s = r.round.Standing()
	}
	return s
}

// vote sends the next attempt, unless it is on its way, and waits until it is decided.
func (c *call) vote(r *request) error {
	if r.round != nil {
		return c.await(c.ctx, r.reason, r.round)
	}
	if err := c.ctx.Err(); err != nil {
		return errs.GaveUp(r.reason, err)
	}
	if !r.inSet {
		// Before the attempt is made, so that the time at the throttle costs neither validity nor the node timeout.
		if err := c.passThrottle(r.name, r.reason, 1); err != nil {
			return err
		}
	}
	result := quorum.Undecided
	err := c.keeper.CheckRoom()
	if err == nil {
		if r.meanwhile != nil && r.attempts == 0 {
			c.send(r, nil)
			r.meanwhile()
		} else {
			c.send(r, c.ctx)
		}
		err = c.await(c.ctx, r.reason, r.round)
		result = r.round.Result()
	}
	if !r.inSet {
		c.throttle.leave(1, result)
	}
	return err
}

// send makes an attempt. waiter is the context of a caller that has nothing to do but wait for the answer, or nil.
func (c *call) send(r *request, waiter context.Context) {
	if r.claim != nil && r.claim.Spent() {
		c.withdraw(r)
	}
	if r.claim == nil {
		r.claim = c.nodes.NewClaim(r.name, c.spec.Shared, r.ticket, c.cfg.Holder)
	}
	// The guard goes by the TTL that others may have too, even where MaxHold shortens this key.
	term := vote.Term{TTL: c.cfg.TTL, KeyLife: c.cfg.KeyLife(c.firstTTL())}
	attempt := vote.Attempt{
		Term: term, Life: c.planAttempt(r), Fence: c.cfg.Fence, Timeouts: c.timeouts(),
	}
	if r.attempts == 0 {
		attempt.Caller = waiter
	} else if r.waits() {
		attempt.Callers = r.local.callers()
	}
	r.round = r.claim.Attempt(attempt)
}

// firstTTL is the length of the first term. MaxHold shortens it, so that a hung holder does not block others for a whole
// TTL. In a set MaxHold starts only when all names are there.
func (c *call) firstTTL() time.Duration {
	if c.cfg.MaxHold > 0 && len(c.spec.Names) <= 1 {
		return c.cfg.Covering(c.cfg.MaxHold+c.timeout(), c.cfg.TTL)
	}
	return c.cfg.TTL
}

// withdraw takes the request's attempts back from all nodes. It returns nil if there are none.
func (c *call) withdraw(r *request) *vote.Round {
	claim := r.claim
	if claim == nil {
		return nil
	}
	r.claim = nil
	return claim.Withdraw(c.timeouts())
}

// accept turns an attempt that has won into a Lock. Its validity counts from when it was sent, however long it has been
// queued. So if too little is left, accept returns nil, nil, and another attempt must replace it.
func (c *call) accept(r *request, s vote.Standing) (*held.Lock, error) {
	if err := c.checkNodes(); err != nil {
		return nil, err
	}
	ttl, sent := c.firstTTL(), r.round.Sent
	left := time.Until(c.cfg.Until(sent, ttl))
	// On a slow link no attempt would leave more, so one that took a single round trip needs only some validity.
	// It may have spent its time on connecting, though, which one more attempt shows.
	connecting := left < ttl/2 && !errors.Is(r.reason, errs.ErrTooSlow)
	if left <= 0 || connecting || !s.Direct && left < c.cfg.FullEnough(ttl) {
		r.reason = errs.ErrTooSlow
		return nil, nil
	}
	grant := held.Grant{Claim: r.claim, Sent: sent, TTL: ttl, Gone: r.gone}
	if r.round.Fenced {
		grant.Fence.Number, grant.Fence.Settled = r.round.Drawn()
	}
	return r.ref.Hold(r.name, grant)
}

// explain records why an attempt that is Refused or Unavailable has not won. It returns that reason if it is final.
func (c *call) explain(r *request, s vote.Standing) error {
	if err := c.checkNodes(); err != nil {
		return err
	}
	if s.Result == quorum.Refused || s.Held {
		r.reason = c.locked(r.name, s.Holder)
	} else {
		r.reason = r.round.Unavailable()
	}
	if !errs.Passing(r.reason) {
		return r.reason
	}
	if r.waits() {
		c.waited = true
		c.block(r.name, false)
		r.local.setReason(r.reason)
		if c.onReason != nil {
			c.onReason(r.reason)
		}
	}
	return nil
}

// locked is the refusal of name. A Semaphore or an AnyMutex is refused as a whole, and so has no one holder.
func (c *call) locked(name, holder string) error {
	if c.spec.Pool != "" {
		return c.slotsLocked()
	}
	return &errs.Locked{Name: name, Holder: holder}
}
