package quorlock

import (
	"errors"
	"time"
)

// multiRetries is how often TryLock on several names tries again when it got the first name and not a later one: the
// caller that has that one is probably giving it back.
const multiRetries = 4

// takeAll tries all names at once. After a refusal it keeps only the names that sort before the refused one while it
// waits for that, so that no two callers can wait for each other.
func (c *call) takeAll(grips []grip, wait bool) error {
	for next, retries := 0, 0; next < len(grips); {
		got, failure := c.tryAll(grips[next:], c.names[next:])
		if failure == nil {
			break
		}
		next += got
		c.giveBack(grips[next:], !wait)
		for i := next; i < len(grips); i++ {
			grips[i] = grip{lease: grips[i].lease}
		}
		var err error
		switch locked := errors.Is(failure, ErrLocked); {
		case wait && (locked || errors.Is(failure, ErrUnavailable)):
			err = c.waitFor(&grips[next], c.names[next], failure)
			next++
		case locked && next > 0 && retries < multiRetries && c.ctx.Err() == nil:
			err = c.locker.sleep(c.ctx, failure, briefly(retries))
			retries++
		default:
			err = failure
		}
		if err != nil {
			return err
		}
	}
	return c.freshen(grips)
}

// freshen renews the names that were held during a wait, so that the lease starts with a full TTL. If that fails the
// lease does not open, and the call starts again.
func (c *call) freshen(grips []grip) error {
	stale := holdsOf(grips, func(g *grip) bool { return g.parent == nil && time.Now().After(g.hold.fullUntil()) })
	return renewAll(c.ctx, stale, 0, func(h *hold, _ error) { h.end(errExpired) })
}

// waitFor takes a name whose try failed with reason.
func (c *call) waitFor(g *grip, name string, reason error) error {
	switch ended := c.ctx.Err(); {
	case ended == nil:
		return c.take(g, name, true)
	case errors.Is(reason, ended):
		return reason
	default:
		return gaveUp(reason, ended)
	}
}

// tryAll returns how many names it got before one failed, and why that did. Later grips may be filled too.
func (c *call) tryAll(grips []grip, names []string) (got int, err error) {
	tries := make([]*contender, len(names))
	for ; got < len(names); got++ {
		var nested bool
		if nested, err = c.nest(&grips[got], names[got], false); err != nil {
			break
		}
		if !nested {
			tries[got] = c.try(names[got], false)
		}
	}
	for i, t := range tries {
		switch {
		case t == nil:
		case i > got:
			t.withdraw()
		default:
			var tryErr error
			if grips[i].hold, tryErr = t.finish(); tryErr != nil {
				got, err = i, tryErr
			}
		}
	}
	return got, err
}
