package quorlock

import (
	"context"
	"time"
)

// Observer receives a Locker's events, for metrics, traces and logs.
//
// Each Locker's events arrive one at a time and in order, on a goroutine of their own and a little after they
// happened, so a slow Observer delays no lock. If it falls 65,536 events behind, later ones are dropped and counted.
type Observer interface {
	// Observe handles e. ctx is that of the call which caused it, if there was one, and may have ended.
	Observe(ctx context.Context, e Event)
}

// ObserverFunc makes a function an Observer.
type ObserverFunc func(ctx context.Context, e Event)

// Observe calls f.
func (f ObserverFunc) Observe(ctx context.Context, e Event) { f(ctx, e) }

// EventKind says what happened.
type EventKind string

// The kinds of event. A nested lease causes none. Each EventAcquired is followed by exactly one EventReleased or
// EventLost, and a MultiMutex has those three for each of its names.
const (
	// EventAcquired: Lock, TryLock or Resume succeeded. Duration is how long the call took.
	EventAcquired EventKind = "acquired"
	// EventRefused: Lock, TryLock or Resume failed with Err. Duration is how long the call took.
	EventRefused EventKind = "refused"
	// EventWaited: Lock had to wait, and took Duration in all. It comes just before its EventAcquired or EventRefused.
	EventWaited EventKind = "waited"
	// EventRenewed: a renewal ended after Duration. Err is set if it failed and can be tried again.
	EventRenewed EventKind = "renewed"
	// EventLost: a lease was lost, or its Locker closed, after it was held for Duration. Err says which.
	EventLost EventKind = "lost"
	// EventReleased: a lease was unlocked or detached after Duration. Err is set if Redis did not confirm it.
	EventReleased EventKind = "released"
	// EventNodeFault: Node stopped answering, with Err.
	EventNodeFault EventKind = "node_fault"
	// EventNodeRecovered: Node answers again.
	EventNodeRecovered EventKind = "node_recovered"
	// EventDropped: the Observer was too slow for so many events, and Dropped of them are missing.
	EventDropped EventKind = "dropped"
)

// Event is one thing that happened. Its kind says which fields are set.
type Event struct {
	Kind     EventKind
	Time     time.Time // when it happened, which is the end of Duration
	Name     string    // of the lock
	Shared   bool      // it concerns a read lease
	Duration time.Duration
	Err      error
	Node     string // the address
	Dropped  int
}
