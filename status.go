package quorlock

import (
	"context"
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
}

// Inspect reports on name, and changes nothing.
func (l *Locker) Inspect(ctx context.Context, name string) (Status, error) {
	status, err := l.engine().Inspect(ctx, name)
	return Status(status), publicError(err)
}

// ForceUnlock frees name whoever holds it, and wakes the next waiter. It is for operators: the old holder works on until
// its next renewal.
func (l *Locker) ForceUnlock(ctx context.Context, name string) error {
	return publicError(l.engine().ForceUnlock(ctx, name))
}
