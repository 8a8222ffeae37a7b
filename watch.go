package quorlock

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
)

// watchEvery is the time between the polls of Watch. A plain SET sends no message.
const watchEvery = 100 * time.Millisecond

// Watch yields the status of name, and then again whenever another acquisition has it or it comes free. It polls about
// every 100 ms, so it may skip a shorter hold, but never the last state.
//
// An outage is yielded once, as an error, and the status again when that is over. The sequence ends when ctx does, or
// after yielding [ErrClosed] or [ErrInvalid].
func (l *Locker) Watch(ctx context.Context, name string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		var last Status
		first, failing := true, false
		for {
			status, err := l.Inspect(ctx, name)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil && !errors.Is(err, ErrUnavailable):
				yield(Status{}, err)
				return
			}
			changed := first || failing != (err != nil) || !sameHolder(status, last)
			if changed && !yield(status, err) {
				return
			}
			first = false
			failing = err != nil
			last = status
			// If ctx ends or the Locker closes meanwhile, Inspect says so.
			_ = l.engine().Sleep(ctx, errs.ErrNoAnswer, watchEvery)
		}
	}
}

func sameHolder(a, b Status) bool {
	return a.Held == b.Held && a.Holder == b.Holder && a.ID == b.ID && a.Kept == b.Kept
}
