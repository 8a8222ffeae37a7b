// Package clock compares deadlines.
package clock

import "time"

// Passed reports whether deadline has come by either of the clocks in a [time.Time]. The monotonic clock stops while the
// machine sleeps, and the wall clock can be set back, but Redis counts on in both cases.
func Passed(deadline, now time.Time) bool {
	return !now.Before(deadline) || !now.Round(0).Before(deadline.Round(0))
}

// Earlier returns the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
