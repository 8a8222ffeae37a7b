package quorlock

import (
	"context"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
)

// wait blocks until a or b receives. It returns ErrClosed, or the context's error joined to reason, if they come first.
func (l *Locker) wait(ctx context.Context, reason error, a <-chan struct{}, b <-chan time.Time) error {
	select {
	case <-a:
	case <-b:
	case <-ctx.Done():
		return gaveUp(reason, ctx.Err())
	case <-l.closed:
		return ErrClosed
	}
	return nil
}

func (l *Locker) sleep(ctx context.Context, reason error, d time.Duration) error {
	return l.wait(ctx, reason, nil, time.After(d))
}

// await returns the result of r, unless the context ends or the Locker closes first.
func (l *Locker) await(ctx context.Context, r *vote.Round) (vote.Result, error) {
	for {
		if result := r.Result(); result != vote.Undecided {
			return result, nil
		}
		if err := l.wait(ctx, errNoAnswer, r.Changed(), nil); err != nil {
			return vote.Undecided, err
		}
	}
}

// persist repeats a round that is safe to repeat while it is Unavailable, for about one node timeout. That rides out a
// slot's migration or a reconnection. r is its first run, and refused the error for a refusal.
func (l *Locker) persist(ctx context.Context, r *vote.Round, again func() *vote.Round, refused error) (*vote.Round, error) {
	deadline := r.Sent.Add(r.Timeout)
	for attempt := 0; ; attempt++ {
		result, err := l.await(ctx, r)
		switch {
		case err != nil:
			return nil, err
		case result == vote.Granted:
			return r, nil
		case result == vote.Refused:
			return nil, refused
		}
		reason, pause := unavailable(r), briefly(attempt)
		if reason.incurable || time.Until(deadline) < pause {
			return nil, reason
		}
		if err := l.sleep(ctx, reason, pause); err != nil {
			return nil, err
		}
		r = again()
	}
}

// briefly is the backoff of calls that do not wait for a holder.
var briefly = ExponentialBackoff(2*time.Millisecond, 50*time.Millisecond)
