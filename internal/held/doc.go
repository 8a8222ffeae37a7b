// Package held keeps the locks that this process has won: it renews them, notices their loss and gives them back.
//
// A [Lock] is one name that the process has in Redis. A [Lease] is one caller's handle, and has a [Ref] to a Lock for
// each of its names. The Refs of a Lock form a tree. At the top is one writer, or the readers that share an entry in
// Redis, and below each Ref are the leases nested in it. The Lock is given back when the last Ref has left.
//
// # States
//
// A Lock is held until Lock.end gives it one of four final states:
//
//	held ─┬─ released  the last Ref left, and no local caller took over; the key is removed
//	      ├─ detached  a token took over; the key stays
//	      ├─ lost      the validity or MaxHold ran out, or the key is gone; Unlock still removes what is left
//	      └─ closed    the Locker closed; the key stays until Unlock or its TTL
//
// A Lease goes through these:
//
//	new ── Open ── valid ── ended: released, lost or closed
//
// It ends in two steps. Whoever sets Lease.cause first has decided why. Then settle ends the other Locks of a lost lease,
// and only after that cancels contexts, so that nobody sees a cancelled context while a part of the lease still looks
// valid. Locks never call Leases: Lock.end sets their cause, and returns them to be settled.
//
// # Mutexes
//
// They are taken in this order, from left to right:
//
//	a local queue's (package acquire) → Lock.mu → the watchdog's, or the event queue's
//	Lease.mu → those of package context
//
// Nothing holds Lock.mu and Lease.mu together, or two of either, or one of them while it calls package vote.
package held
