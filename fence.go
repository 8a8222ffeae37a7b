package quorlock

import (
	"context"
	"errors"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// fence is a lease's number, which its nested leases share.
type fence struct {
	busy   chan struct{} // holds a value while one caller reads or draws the number
	number int64
}

// Fence returns a number above that of every earlier holder of the name, and below 2^53. It is the same on each call, and
// for nested leases. The first call costs one round trip, or two on a quorum or for several names.
//
// Store it with each write, and let the resource refuse older ones:
//
//	UPDATE accounts SET balance = $1, fence = $2 WHERE id = $3 AND fence <= $2
//
// It returns the lease's error if that has ended, and [ErrInvalid] on a read lease or on a set of which only some
// names are nested in another lease.
func (l *Lease) Fence(ctx context.Context) (int64, error) {
	if l.mutex.shared {
		return 0, invalidf("a read lease has no fence")
	}
	if err := l.Err(); err != nil {
		return 0, err
	}
	owner := l.outermost()
	if owner == nil {
		// The outer number is not valid for the other names, and a higher one would shut the outer lease out.
		return 0, invalidf("a set that is only partly inside another lease has no fence: lock the whole set first")
	}
	owner.mu.Lock()
	if owner.fence == nil {
		owner.fence = &fence{busy: make(chan struct{}, 1)}
	}
	f := owner.fence
	owner.mu.Unlock()

	number, err := f.get(ctx, owner)
	// A lease that ended meanwhile may have been passed on under the same token, and its number drawn after its heir's.
	if ended := l.Err(); ended != nil {
		return 0, ended
	}
	return number, err
}

// outermost returns the lease that has all of l's names from Redis, or nil if there is no one such lease.
func (l *Lease) outermost() *Lease {
	owner := l.grips[0].root().lease
	for i := range l.grips {
		if l.grips[i].root().lease != owner {
			return nil
		}
	}
	return owner
}

func (f *fence) get(ctx context.Context, owner *Lease) (int64, error) {
	select {
	case f.busy <- struct{}{}:
	default: // an ended context fails only a caller that has to wait
		select {
		case f.busy <- struct{}{}:
		case <-ctx.Done():
			return 0, abandoned(ctx)
		}
	}
	defer func() { <-f.busy }()
	if f.number != 0 {
		return f.number, nil
	}
	holds := holdsOf(owner.grips, func(g *grip) bool { return g.parent == nil && g.inUse() })
	locker := owner.mutex.locker
	number, err := locker.raise(ctx, holds, 0)
	// Every counter that the next holder may read must reach the number.
	if err == nil && len(holds)*len(locker.panel.Nodes) > 1 {
		_, err = locker.raise(ctx, holds, number)
	}
	if err != nil {
		return 0, err
	}
	f.number = number
	return number, nil
}

// raise runs one step of a fence on all holds at once, and returns the highest counter.
func (l *Locker) raise(ctx context.Context, holds []*hold, floor int64) (highest int64, err error) {
	rounds := make([]*vote.Round, len(holds))
	for i, h := range holds {
		rounds[i] = h.claim.Fence(floor, h.timeout())
	}
	for i, h := range holds {
		r, err := l.persist(ctx, rounds[i], func() *vote.Round { return h.claim.Fence(floor, h.timeout()) }, errRemoved)
		if errors.Is(err, ErrLost) {
			if errors.Is(h.cause(), ErrReleased) {
				continue // unlocked meanwhile, so no lease needs its number
			}
			h.end(err)
		}
		if err != nil {
			return 0, err
		}
		for _, d := range r.Details(node.Yes) {
			highest = max(highest, d.Fence)
		}
	}
	return highest, nil
}
