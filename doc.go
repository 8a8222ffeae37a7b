// Package quorlock provides distributed locks on Redis.
//
// A [Locker] comes from one of two backends: package single for one Redis, or package redlock for a majority of
// independent masters. It makes a [Mutex] for any name, and locking one gives a [Lease], which is renewed until it is
// unlocked. [Do] covers most uses:
//
//	err := quorlock.Do(ctx, locker.Mutex("invoice:42"), func(ctx context.Context) error {
//		return settle(ctx) // ctx ends if the lock is lost
//	})
//
// # Reentrancy
//
// A lease belongs to the first goroutine that takes its context, in [Do] or [Lease.Context]. When that goroutine locks the
// same name again, on the same Locker and with any of its lease contexts, it gets a nested Lease without touching Redis.
// Redis is released when the lease and all that are nested in it are unlocked, in any order.
//
// Another goroutine with that context would run beside the holder, so it gets [ErrInvalid]. Say which of two things you
// mean:
//
//	group.Go(func() error { return quorlock.Do(quorlock.Share(ctx), m, step) }) // inside the lock, while the holder waits
//	go quorlock.Do(quorlock.Background(ctx), m, later)                          // after the holder
//
// A context that cannot be cancelled, as from [context.WithoutCancel], waits for the lock as Background does. A read lock
// inside a read lease nests from any goroutine.
//
// A nested lease has the outer one's TTL and renewal. Asking it for a MinHold or a MaxHold that the outer lease does not
// satisfy is ErrInvalid.
//
// # What a lease cannot do
//
// A process can be paused past the end of its lease, and then go on as if it held the lock. Where that would do harm,
// have the guarded resource check [Lease.Fence].
package quorlock
