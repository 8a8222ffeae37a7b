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
// Go has no thread identity, so ownership travels in the context. Locking a name again, on the same Locker and with a
// context from its lease, returns a nested Lease without touching Redis. A lease has one nested child at a time, so
// goroutines that share its context exclude each other, though not their parent: give background work [WithoutLeases].
// Redis is released when the lease and all its descendants are unlocked, in any order.
//
// # What a lease cannot do
//
// A process can be paused past the end of its lease, and then go on as if it held the lock. Where that would do harm,
// have the guarded resource check [Lease.Fence].
package quorlock
