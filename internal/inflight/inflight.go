// Package inflight counts work in progress, so that a shutdown can refuse more and wait for the rest.
package inflight

import "sync/atomic"

// draining is the bit of the count that says that no more work may start.
const draining = 1 << 62

// Counter counts work in progress. It takes no mutex, as every call of a Locker passes through one.
type Counter struct {
	count atomic.Int64
	idle  chan struct{}
}

// New returns a Counter at zero.
func New() *Counter { return &Counter{idle: make(chan struct{})} }

// Start counts one more, and returns the new count. It returns false after Drain.
func (c *Counter) Start() (count int64, ok bool) {
	for {
		old := c.count.Load()
		if old&draining != 0 {
			return 0, false
		}
		if c.count.CompareAndSwap(old, old+1) {
			return old + 1, true
		}
	}
}

// Done ends what Start began.
func (c *Counter) Done() {
	if c.count.Add(-1) == draining {
		close(c.idle)
	}
}

// Drain makes Start fail from now on. The channel is closed when all work is done.
func (c *Counter) Drain() <-chan struct{} {
	if c.count.Or(draining) == 0 {
		close(c.idle)
	}
	return c.idle
}

// Count returns how much work is in progress.
func (c *Counter) Count() int64 { return c.count.Load() &^ draining }
