package quorlock

import (
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/vote"
)

// quietFrom is the step of the backoff at which a waiter starts if it can expect a message: early polls would add
// nothing but load.
const quietFrom = 3

// pursuit is a contender that queues in Redis, and makes attempts until one wins.
type pursuit struct {
	contender
	step   int // of the backoff
	splits int // attempts that ended with a partial grant
}

// run calls failed after each attempt that does not win.
func (t *pursuit) run(failed func(reason error)) (h *hold, err error) {
	for ; h == nil && err == nil; t.step++ {
		if err = t.ctx.Err(); err != nil {
			err = gaveUp(t.reason, err)
			break
		}
		// The entry must last through this vote, the delay, and the next attempt's way to the node.
		delay := t.delay()
		t.life = delay + 2*t.timeout()
		t.send(t.step == 0)
		h, err = t.follow(delay, failed)
	}
	if err != nil {
		t.withdraw()
	}
	return h, err
}

func (t *pursuit) delay() time.Duration {
	return min(max(t.cfg.Backoff(t.step), time.Millisecond), config.MaxDuration)
}

// follow waits on one attempt. It returns nil, nil when the next one is due. The delay starts when the vote has ended:
// on a slow link, an earlier start would never let one finish.
func (t *pursuit) follow(delay time.Duration, failed func(reason error)) (*hold, error) {
	s := t.round.Standing()
	for ; s.Result == vote.Undecided; s = t.round.Standing() {
		if err := t.locker.wait(t.ctx, t.reason, t.round.Changed(), nil); err != nil {
			return nil, err
		}
	}
	if s.Result == vote.Refused {
		err := t.report(s, failed)
		if err == nil {
			s, err = t.awaitGrants(s, delay)
		}
		if err != nil || s.Result == vote.Refused {
			return nil, err
		}
	}
	if s.Won() {
		return t.accept(s)
	}
	if err := t.report(s, failed); err != nil {
		return nil, err
	}
	// It could not win even a free lock. Keeping its place would block those who can.
	t.withdraw()
	err := t.locker.sleep(t.ctx, t.reason, delay)
	t.ticket = time.Now()
	return nil, err
}

// report tells failed why an attempt has not won, or returns that if it is final.
func (t *pursuit) report(s vote.Standing, failed func(reason error)) error {
	err := t.explain(s)
	if err == nil {
		failed(t.reason)
	}
	return err
}

// awaitGrants keeps a refused attempt in the queues until the next is due. Meanwhile messages may still make it win.
func (t *pursuit) awaitGrants(s vote.Standing, delay time.Duration) (vote.Standing, error) {
	if s.Expects && t.step < quietFrom {
		t.step = quietFrom
		delay = min(t.delay(), delay+t.timeout()/2) // within the life of its entry
	}
	if s.Expiry >= 0 {
		delay = min(delay, s.Expiry+time.Millisecond)
	}
	took, due := time.Since(t.round.Sent), time.Now().Add(delay)
	for partial := false; s.Result == vote.Refused; s = t.round.Standing() {
		if s.Partial && !partial {
			// The rest of a handover is usually on its way. If not, the next attempt gives these grants back.
			due = earlier(due, time.Now().Add(took<<min(t.splits, 8)+briefly(t.splits)))
			partial = true
			t.splits++
		}
		left := time.Until(due)
		if s.Woken || left <= 0 {
			break
		}
		if err := t.locker.wait(t.ctx, t.reason, t.round.Changed(), time.After(left)); err != nil {
			return s, err
		}
	}
	return s, nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
