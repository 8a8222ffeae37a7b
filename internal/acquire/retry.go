package acquire

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// This file has every rule for when to try again. They affect speed and fairness, and never who may hold a lock.

const (
	// quietFrom is the step of the backoff at which a waiter starts if it can expect a message: early polls would add
	// nothing but load.
	quietFrom = 3

	// yieldAfter is how often TryLock repeats a vote that may well go otherwise: a split in which an earlier caller also
	// has a share, a grant that came too late, or one that only the restart guard stopped.
	yieldAfter = 3

	// setRetries is how often TryLock on several names tries again when it got the first name and not a later one: the
	// caller that has that one is probably giving it back.
	setRetries = 4

	// handoffWindow bounds how long a process passes a lock among its own callers while other processes wait.
	handoffWindow = 20 * time.Millisecond
)

// briefly is the backoff of calls that do not wait for a holder.
var briefly = config.Exponential(2*time.Millisecond, 50*time.Millisecond)

// retries is what a request remembers in order to time its attempts.
type retries struct {
	attempts int       // that have ended without a lease
	first    time.Time // when the first was sent; only if it does not wait

	// The rest is for a request that waits.
	skipped int           // steps of the backoff
	delay   time.Duration // from the end of this vote to the next attempt
	took    time.Duration // this vote
	due     time.Time     // the next attempt
	partial bool          // some nodes have granted this attempt
	splits  int           // attempts of which that was so
}

func (c *call) backoff(step int) time.Duration {
	return min(max(c.cfg.Backoff(step), time.Millisecond), config.MaxDuration)
}

// planAttempt returns how long the attempt that is about to be sent stays in the nodes' queues.
func (c *call) planAttempt(r *request) (life time.Duration) {
	if !r.waits() {
		return 0
	}
	// The entry must last through this vote, the delay, and the next attempt's way to the node.
	r.delay = c.backoff(r.attempts + r.skipped)
	return r.delay + 2*c.timeout()
}

// planWait sets when a refused attempt is replaced. The delay starts when the vote has ended: on a slow link, an earlier
// start would never let one finish.
func (c *call) planWait(r *request, s vote.Standing) {
	delay := r.delay
	if s.Expects && r.attempts+r.skipped < quietFrom {
		r.skipped = quietFrom - r.attempts
		delay = min(c.backoff(quietFrom), delay+c.timeout()/2) // within the life of its entry
	}
	if s.Expiry >= 0 {
		delay = min(delay, s.Expiry+time.Millisecond)
	}
	r.took = time.Since(r.round.Sent)
	r.due = time.Now().Add(delay)
	r.partial = false
}

// untilDue returns how much longer a refused attempt waits for grants.
func (r *retries) untilDue(s vote.Standing) time.Duration {
	if s.Partial && !r.partial {
		// The rest of a handover is usually on its way. If not, the next attempt gives these grants back.
		r.due = clock.Earlier(r.due, time.Now().Add(r.took<<min(r.splits, 8)+briefly(r.splits)))
		r.partial = true
		r.splits++
	}
	if s.Woken {
		return 0
	}
	return time.Until(r.due)
}

// beforeRetry follows an attempt that gave no lease. It returns nil when the next is due, or the error to give up with.
func (c *call) beforeRetry(r *request, s vote.Standing) error {
	if r.attempts == 0 {
		r.first = r.round.Sent
	}
	switch {
	case s.Won() && (r.waits() || r.attempts < yieldAfter):
		return nil // the grant was too old, and the next attempt replaces it
	case !r.waits():
		return c.beforeRetryOfTry(r, s)
	case s.Result == quorum.Refused:
		return nil // it has waited in the nodes' queues
	}
	if err := c.explain(r, s); err != nil {
		return err
	}
	// It could not win even a free lock. Keeping its place would block those who can.
	c.withdraw(r)
	err := c.Sleep(c.ctx, r.reason, r.delay)
	r.ticket = time.Now()
	return err
}

func (c *call) beforeRetryOfTry(r *request, s vote.Standing) error {
	final := errs.ErrTooSlow
	if !s.Won() {
		final = c.explain(r, s)
	}
	if final == nil && !c.insists(r, s) {
		final = r.reason
	}
	_ = c.await(c.ctx, r.reason, c.withdraw(r)) // a context that ends here leaves the reason as it is
	if final != nil {
		return final
	}
	if err := c.nodes.AwaitFirstCopies(c.voteCall(c.ctx, c.cfg)); err != nil {
		return err
	}
	return c.Sleep(c.ctx, r.reason, briefly(r.attempts))
}

// insists reports whether a TryLock tries again after an attempt that was Refused or Unavailable.
func (c *call) insists(r *request, s vote.Standing) bool {
	took := time.Since(r.first)
	switch {
	case !errors.Is(r.reason, errs.ErrLocked):
		// A vote that only the restart guard stopped may have crossed another caller's first use, or started a copy.
		return s.Recovers && r.attempts < yieldAfter && (r.attempts == 0 || took < 2*c.timeout())
	case s.Settled:
		return false
	case s.Outdone:
		return r.attempts < yieldAfter && took < c.timeout()
	}
	// The earliest caller in a split vote outlasts the others, so that somebody wins.
	return r.attempts < 3*yieldAfter || took < c.timeout()
}

// retriesSet reports whether a TryLock on several names, which has got so many of them, tries the rest again.
func (c *call) retriesSet(failure error, got, retried int) bool {
	return errors.Is(failure, errs.ErrLocked) && got > 0 && retried < setRetries && c.ctx.Err() == nil
}

// beforeRetryOfSlot follows a TryLock's free slot that it gave back, as somebody was at the gate. That caller will
// be through in a moment, and may leave a slot. It returns nil when the next try is due, or the error to give up with.
func (c *call) beforeRetryOfSlot(failure error, yields int) error {
	if yields >= yieldAfter {
		return failure
	}
	return c.Sleep(c.ctx, failure, briefly(yields))
}

// beforeRestart follows a failure to get or to open a lease, after all of it was given back. It returns nil when the call
// is to start again, or the error to give up with.
func (c *call) beforeRestart(failure error, restarts int) error {
	// What is left for a Lock to ride out is a lease that it could not open, freshen or fence.
	if _, ended := errors.AsType[*errs.Interrupted](failure); ended || !c.waits || !errs.Passing(failure) {
		return failure
	}
	return c.Sleep(c.ctx, failure, briefly(restarts))
}
