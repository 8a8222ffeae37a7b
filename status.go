package quorlock

import (
	"context"
	"iter"
	"time"
)

// Status is what a majority of nodes say about a name.
type Status struct {
	// Held is true if a majority has the key, for a writer, for readers or for another library.
	Held bool
	// Holder is the writer's WithHolder text, which may be any bytes. It is empty if there is none to show.
	Holder string
	// TTL is the time that the key has left. It is negative if another program set it with no expiry.
	TTL time.Duration
	// Readers is the number of read entries. Readers of one Locker may share one.
	Readers int
	// Waiters is the length of the queue in Redis, where each Locker has only its first waiter.
	Waiters int
	// Name is the lock's, without the prefix.
	Name string
	// ID differs from one acquisition in Redis to the next. It is a hash, as the token is a secret, and is empty unless a
	// majority names one holder.
	ID string
	// Since is when a writer acquired the lock, by its own clock. It is zero if that is unknown.
	Since time.Time
	// Kept is true if the holder has unlocked, and only MinHold keeps the key.
	Kept bool
}

// Waiter is one Locker's place in the queue of a name.
type Waiter struct {
	// Holder is its WithHolder text.
	Holder string
	// Since is when it began to wait, by its own clock.
	Since time.Time
	// Shared is true for a reader.
	Shared bool
	// Callers is the number of calls that wait in that Locker, as of its last attempt.
	Callers int
}

// Inspect reports on name, and changes nothing.
func (l *Locker) Inspect(ctx context.Context, name string) (Status, error) {
	status, err := l.engine().Inspect(ctx, name)
	return Status(status), publicError(err)
}

// Queue returns those who wait for name, in the order in which they will get it.
func (l *Locker) Queue(ctx context.Context, name string) ([]Waiter, error) {
	entries, err := l.engine().Queue(ctx, name)
	var waiters []Waiter
	for _, entry := range entries {
		waiters = append(waiters, Waiter(entry))
	}
	return waiters, publicError(err)
}

// List yields each lock of this library whose name starts with prefix, once and in no order. The prefix is plain text,
// and may be empty. A lock that is taken or released meanwhile may or may not be listed. An error ends the sequence.
//
// It scans the servers' keys a thousand at a time, so it blocks no server, and takes time in proportion to all their keys.
func (l *Locker) List(ctx context.Context, prefix string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for status, err := range l.engine().List(ctx, prefix) {
			if !yield(Status(status), publicError(err)) {
				return
			}
		}
	}
}

// ForceUnlock frees name whoever holds it, and wakes the next waiter. It is for operators.
//
// It first revokes the lock, which the holder finds out at its next renewal, and returns when the holder has unlocked or
// the lock's time is up. That takes at most one quarantine, 10 s by default. If ctx ends sooner the lock stays revoked.
func (l *Locker) ForceUnlock(ctx context.Context, name string) error {
	return publicError(l.engine().ForceUnlock(ctx, name))
}
