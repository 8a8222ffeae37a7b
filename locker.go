package quorlock

import (
	"context"

	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/event"
)

// Locker makes mutexes on one backend. It comes from package single or redlock. It is safe for concurrent use, and a
// process needs only one: its callers then share round trips, and queue locally for the same name.
//
// A burst of calls waits its turn, and does not endanger the leases that are held. There are limits, past which a new
// call gets [ErrUnavailable] at once: 1,048,576 calls in progress, 1,000,000 held names, and 160,000 renewals a second
// with each node counted, and at least three. At the default TTL that is about 177,000 leases on one node, or 106,000
// on five.
type Locker locker

// Locker is defined by conversion, so that the backends can make one without an exported constructor here.
type locker = acquire.Engine

func (l *Locker) engine() *acquire.Engine { return (*acquire.Engine)(l) }

// Resume continues a lease that [Lease.Detach] gave up, with the TTL that it had unless opts set another, and restarts
// its renewal. Its MinHold and MaxHold go on counting.
//
// A token resumes once: one that is spent or has expired is [ErrLost], and a failed Resume may spend it. One that is
// damaged, or belongs to another name or prefix, is [ErrInvalid].
func (l *Locker) Resume(ctx context.Context, name, token string, opts ...Option) (*Lease, error) {
	detached, err := l.engine().ParseToken(name, token)
	if err != nil {
		return nil, err
	}
	m := l.mutex(name, append([]Option{WithTTL(detached.TTL), WithMinHold(0)}, opts...))
	if m.err != nil {
		return nil, m.err
	}
	lease, err := l.engine().Resume(ctx, &m.spec, detached, event.Caller())
	return (*Lease)(lease), publicError(err)
}

// Shutdown closes the Locker once its leases are unlocked, so that other processes get the locks at once rather than
// after a TTL. From the start it refuses new calls and wakes waiters with [ErrClosed]. Leases that are held go on: they
// are renewed, and can be nested, extended and fenced.
//
// If ctx ends first, it closes as [Locker.Close] does, and returns the context's error. It does not tell holders to stop,
// and must not be called while holding a lease.
func (l *Locker) Shutdown(ctx context.Context) error { return l.engine().Shutdown(ctx) }

// Close wakes waiters and ends leases with [ErrClosed], stops renewal, and gives pending releases the node timeout to
// finish. It is idempotent, and returns nil.
//
// It closes none of the caller's clients, and deletes no held key, as the holder may still be running. [Lease.Unlock]
// still releases afterwards.
func (l *Locker) Close() error {
	l.engine().Close()
	return nil
}
