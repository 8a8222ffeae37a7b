package vote

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Call is a caller that waits for rounds.
type Call struct {
	Ctx      context.Context
	Closed   <-chan struct{} // ends the wait with ErrClosed; may be nil
	Timeouts Timeouts
}

// wait blocks until a or b receives. If the call is ended first, its error has reason.
func (c Call) wait(reason error, a <-chan struct{}, b <-chan time.Time) error {
	select {
	case <-a:
	case <-b:
	case <-c.Ctx.Done():
		return errs.GaveUp(reason, c.Ctx.Err())
	case <-c.Closed:
		return errs.ErrClosed
	}
	return nil
}

// await returns the result of r.
func (c Call) await(r *Round) (quorum.Result, error) {
	for {
		if result := r.Result(); result != quorum.Undecided {
			return result, nil
		}
		if err := c.wait(errs.ErrNoAnswer, r.Changed(), nil); err != nil {
			return quorum.Undecided, err
		}
	}
}

// complete waits for r, and fails if it is Unavailable.
func (c Call) complete(r *Round) error {
	result, err := c.await(r)
	if result == quorum.Unavailable {
		return r.Unavailable()
	}
	return err
}

// Persist repeats a round that is safe to repeat while it is Unavailable, for about one node timeout. That rides out a
// slot's migration or a reconnection. r is its first run, and refused the error for a refusal.
func (c Call) Persist(r *Round, again func() *Round, refused error) (*Round, error) {
	deadline := r.Sent.Add(c.Timeouts.Usual)
	for tries := 0; ; tries++ {
		result, err := c.await(r)
		switch {
		case err != nil:
			return nil, err
		case result == quorum.Granted:
			return r, nil
		case result == quorum.Refused:
			return nil, refused
		}
		if err := c.pause(r.Unavailable(), tries, deadline); err != nil {
			return nil, err
		}
		r = again()
	}
}

// pause waits before another try. It returns outage if that is final, or the try would come after deadline.
func (c Call) pause(outage *errs.Unavailable, tries int, deadline time.Time) error {
	d := jitter(2 * time.Millisecond << min(tries, 5))
	if outage.Final || time.Until(deadline) < d {
		return outage
	}
	return c.wait(outage, nil, time.After(d))
}

func jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }
