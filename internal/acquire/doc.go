// Package acquire gets locks. A call goes through these steps, and skips those that it does not need:
//
//  1. Engine.Lock admits it, unless the Locker is shutting down or overloaded.
//  2. call.nest gives it a nested lease, if its context owns the name.
//  3. call.queue lets a Lock wait behind the process's earlier callers, one of whom may hand it the lock.
//  4. call.compete makes attempts in Redis until one wins, each after passing the throttle. retry.go says when the next is due.
//  5. call.open starts the lease, which package held keeps from then on.
//
// Nothing here decides whether a vote has won. The one rule that safety needs from this package is in call.accept: a
// lease's validity counts from when its own attempt was sent.
//
// # Mutexes
//
// A local queue's mutex is taken before that of a held.Lock. Those of the throttle, of the list of blocked calls and of the
// pools are never held while another is taken, apart from the event queue's.
package acquire
