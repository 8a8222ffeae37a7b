package held

import (
	"context"

	"github.com/quorlock/quorlock/internal/errs"
)

// fence is a lease's number, which its nested leases share.
type fence struct {
	busy   chan struct{} // holds a value while one caller reads or draws the number
	number int64
}

// Fence returns the lease's number, which the first call draws.
func (l *Lease) Fence(ctx context.Context) (int64, error) {
	if l.spec.Shared {
		return 0, errs.Invalidf("a read lease has no fence")
	}
	if err := l.Err(); err != nil {
		return 0, err
	}
	outer := l.outermost()
	if outer == nil {
		// The outer number is not valid for the other names, and a higher one would shut the outer lease out.
		return 0, errs.Invalidf("a set that is only partly inside another lease has no fence: lock the whole set first")
	}
	number, err := outer.sharedFence(ctx)
	// A lease that ended meanwhile may have been handed on under the same token, and its number drawn after the next one's.
	if ended := l.Err(); ended != nil {
		return 0, ended
	}
	return number, err
}

// outermost returns the lease that has all of l's names from Redis, or nil if there is no one such lease.
func (l *Lease) outermost() *Lease {
	outer := l.refs[0].outermost().lease
	for i := range l.refs {
		if l.refs[i].outermost().lease != outer {
			return nil
		}
	}
	return outer
}

func (l *Lease) sharedFence(ctx context.Context) (int64, error) {
	l.mu.Lock()
	x := l.needExtra()
	if x.fence == nil {
		x.fence = &fence{busy: make(chan struct{}, 1)}
	}
	f := x.fence
	l.mu.Unlock()

	select {
	case f.busy <- struct{}{}:
	default: // an ended context fails only a caller that has to wait
		select {
		case f.busy <- struct{}{}:
		case <-ctx.Done():
			return 0, errs.Abandoned(ctx)
		}
	}
	defer func() { <-f.busy }()
	if f.number != 0 {
		return f.number, nil
	}
	number, err := l.keeper.drawFence(ctx, l.locksInUse())
	if err != nil {
		return 0, err
	}
	f.number = number
	return number, nil
}

// locksInUse returns the Locks that l took itself, and that it or a lease nested in it still has.
func (l *Lease) locksInUse() (locks []*Lock) {
	for _, r := range l.own() {
		r.lock.mu.Lock()
		if r.state != left || r.child != nil {
			locks = append(locks, r.lock)
		}
		r.lock.mu.Unlock()
	}
	return locks
}
