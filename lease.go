package quorlock

import (
	"context"
	"time"

	"github.com/quorlock/quorlock/internal/held"
)

// Lease is one acquisition of a lock. It is safe for concurrent use.
//
// It ends when it is unlocked or lost, or its Locker closes. Cancelling a context neither releases it nor stops its
// renewal, as the holder may still be cleaning up. Nor does dropping the last reference to it.
type Lease lease

type lease = held.Lease

func (l *Lease) held() *held.Lease { return (*held.Lease)(l) }

// Name returns the name that the lease holds: the slot of a Semaphore, the one name of an AnyMutex, and otherwise the
// name of its Mutex.
func (l *Lease) Name() string { return l.held().Spec().Name() }

// Until returns the end of the lease's validity, which renewal moves on. Nobody else can acquire before it, unless the
// key is removed. Once the lease is unlocked or lost, it is no later than that moment.
func (l *Lease) Until() time.Time { return l.held().Until() }

// Done returns a channel that is closed when the lease ends. Expiry is signalled from a local deadline, before anyone
// else can acquire, whether or not Redis answers. The removal of the key is noticed at the next renewal.
func (l *Lease) Done() <-chan struct{} { return l.held().Done() }

// Err returns nil while the lease is valid, and then for good an error that matches [ErrReleased], [ErrLost] or
// [ErrClosed]. It reads the monotonic and the wall clock, so it is right even just after the process was paused or the
// machine slept.
func (l *Lease) Err() error { return l.held().Err() }

// Context returns a child of parent that is cancelled when the lease ends, with [Lease.Err] as its cause. It owns the
// lock: the first goroutine to call Context gets a nested lease when it locks the same name with it.
func (l *Lease) Context(parent context.Context) context.Context { return l.held().Context(parent) }

// Unlock ends the lease, and releases the lock once its nested leases are unlocked too. It does so even if ctx is
// cancelled, takes no longer than about the node timeout, and never removes another holder's key.
//
// It returns nil; [ErrLost] if the lease was lost; [ErrReleased] on a second call; or [ErrUnavailable] if the release is
// unconfirmed, in which case it is retried in the background until the key would have expired.
func (l *Lease) Unlock(ctx context.Context) error { return publicError(l.held().Unlock(ctx)) }

// Abort is [Lease.Unlock] for work that has failed: the rest of the lease's MinHold is void, so that the work can be tried
// again at once. A nested lease has no MinHold of its own, and its Abort leaves the outer lease's in force.
func (l *Lease) Abort(ctx context.Context) error { return publicError(l.held().Abort(ctx)) }

// Extend renews the lease now, and makes ttl its TTL from here on; 0 keeps the TTL. It never shortens the time already
// granted and never revives a lost lease. After [ErrUnavailable] the lease is as it was, for all of its names.
func (l *Lease) Extend(ctx context.Context, ttl time.Duration) error {
	return publicError(l.held().Extend(ctx, ttl))
}

// Fence returns a number above that of every earlier holder of the name, and below 2^53. It is the same on each call, and
// for nested leases. Without [WithFence], the first call costs one round trip, or two on a quorum or for several names.
//
// Stamp the row with it when you read, and write only if the stamp is still yours:
//
//	UPDATE accounts SET fence = $2 WHERE id = $1 AND fence <= $2 RETURNING balance
//	UPDATE accounts SET balance = $3 WHERE id = $1 AND fence = $2
//
// If either matches no row, a later holder has been there: give up. A plain SELECT will not do for the read, as an
// earlier holder that was paused could still write between it and your write.
//
// It returns the lease's error if that has ended, and [ErrInvalid] on a read lease or on a set of which only some
// names are nested in another lease.
func (l *Lease) Fence(ctx context.Context) (int64, error) {
	number, err := l.held().Fence(ctx)
	return number, publicError(err)
}

// Detach ends this handle with [ErrReleased] but leaves the lock held, and returns a token with which any process can
// [Locker.Resume] it. Nothing renews the lease in between, so [Lease.Extend] first if that may take long.
//
// It is [ErrInvalid] on a read lease, a lease on several names, a nested lease, and one with nested leases.
func (l *Lease) Detach() (token string, err error) { return l.held().Detach() }
