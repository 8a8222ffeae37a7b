package quorlock

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// Status is what a majority of nodes say about a name.
type Status struct {
	// Held is true if a majority has the key, for a writer, for readers or for another library.
	Held bool
	// Holder is the writer's WithHolder text, which may be any bytes. It is empty if there is none to show.
	Holder string
	// TTL is the time that the key has left. It is negative if another program set it with no expiry.
	TTL time.Duration
	// Readers is the number of read leases.
	Readers int
	// Waiters is the length of the queue in Redis, where each Locker has only its first waiter.
	Waiters int
}

// Inspect reports on name, and changes nothing.
func (l *Locker) Inspect(ctx context.Context, name string) (Status, error) {
	r, err := l.inspect(ctx, name)
	if err != nil {
		return Status{}, err
	}
	majority := vote.Majority(len(l.panel.Nodes))
	held := r.Details(node.Yes)
	status := Status{
		Held:    len(held) >= majority,
		Waiters: agreed(append(r.Details(node.No), held...), majority, func(d node.Detail) int { return d.Waiters }),
	}
	if status.Held {
		status.TTL = agreed(held, majority, func(d node.Detail) time.Duration { return d.Left })
		status.Readers = agreed(held, majority, func(d node.Detail) int { return d.Readers })
		if holder := r.Holder(); holder.Ours() {
			status.Holder = holder.Holder()
		}
	}
	return status, nil
}

// agreed returns the largest value that a majority reaches.
func agreed[T cmp.Ordered](details []node.Detail, majority int, of func(node.Detail) T) T {
	slices.SortFunc(details, func(a, b node.Detail) int { return cmp.Compare(of(b), of(a)) })
	return of(details[majority-1])
}

// ForceUnlock frees name whoever holds it, and wakes the next waiter. It is for operators: the old holder works on until
// its next renewal.
func (l *Locker) ForceUnlock(ctx context.Context, name string) error {
	r, err := l.inspect(ctx, name)
	if err != nil {
		return err
	}
	return l.complete(ctx, r.Force())
}

func (l *Locker) inspect(ctx context.Context, name string) (*vote.Round, error) {
	if err := l.mutex(name, nil).enter(); err != nil {
		return nil, err
	}
	defer l.calls.Done()
	if err := abandoned(ctx); err != nil {
		return nil, err
	}
	r := l.panel.Inspect(name, l.timeout())
	return r, l.complete(ctx, r)
}

func (l *Locker) complete(ctx context.Context, r *vote.Round) error {
	result, err := l.await(ctx, r)
	if result == vote.Unavailable {
		return unavailable(r)
	}
	return err
}
