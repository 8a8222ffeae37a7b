package acquire

import (
	"errors"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/quorum"
)

// takeSet tries all names at once. After a refusal it keeps only the names that sort before the refused one while it
// waits for that, so that no two callers can wait for each other.
func (c *call) takeSet(lease *held.Lease) error {
	names := c.spec.Names
	for next, retried := 0, 0; next < len(names); {
		got, failure := c.tryFrom(lease, next)
		if failure == nil {
			break
		}
		next = got
		c.discard(lease, next)
		err := failure
		switch {
		case c.waits && errs.Passing(failure) && c.ctx.Err() != nil:
			err = errs.GaveUp(failure, c.ctx.Err())
		case c.waits && errs.Passing(failure):
			err = c.take(lease.Ref(next), names[next])
			next++
		case c.retriesSet(failure, next, retried):
			err = c.Sleep(c.ctx, failure, briefly(retried))
			retried++
		}
		if err != nil {
			return err
		}
	}
	err := lease.Freshen(c.ctx)
	if errors.Is(err, errs.ErrLost) {
		return c.tooLate
	}
	return err
}

// tryFrom tries the names from number first on. It returns the number of the first that failed, and why. Later Refs may
// be attached too.
func (c *call) tryFrom(lease *held.Lease, first int) (failed int, failure error) {
	names := c.spec.Names
	var requests []request
	var numbers []int
	for failed = first; failed < len(names); failed++ {
		ref := lease.Ref(failed)
		if failure = c.nest(ref, names[failed], false); failure != nil {
			break
		}
		if !ref.Attached() {
			requests = append(requests, c.newRequest(ref, names[failed]))
			numbers = append(numbers, failed)
		}
	}
	if won, err := c.tryTogether(requests); err != nil {
		return numbers[won], err
	}
	return failed, failure
}

// tryTogether sends all requests before it waits for any. It returns how many won before one failed, and why that did.
func (c *call) tryTogether(requests []request) (won int, err error) {
	if len(requests) == 0 {
		return 0, nil
	}
	// As one, since callers that each held a part of the throttle could wait for each other.
	if err := c.passThrottle(requests[0].name, errs.ErrNoAnswer, len(requests)); err != nil {
		return 0, err
	}
	result := quorum.Undecided
	defer func() { c.throttle.leave(len(requests), result) }()
	if err := c.keeper.CheckRoom(); err != nil {
		return 0, err
	}
	for i := range requests {
		requests[i].inSet = true
		c.send(&requests[i], nil)
	}
	for ; won < len(requests); won++ {
		if _, err = c.compete(&requests[won]); err != nil {
			break
		}
	}
	for i := won + 1; i < len(requests); i++ {
		c.withdraw(&requests[i])
	}
	result = quorum.Granted
	if errors.Is(err, errs.ErrUnavailable) && c.ctx.Err() == nil {
		result = quorum.Unavailable
	}
	return won, err
}
