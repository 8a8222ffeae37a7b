package quorlock

import (
	"math/rand/v2"
	"time"
)

// Backoff returns the delay after a failed attempt, counted from 0. It must keep no state, so that it is safe to share.
//
// Waiters are normally woken by the release. The backoff covers what sends no message: crashed holders, other
// libraries, and outages. So a waiter that can count on being woken starts at attempt 3. Delays
// below a millisecond are rounded up to one.
type Backoff func(attempt int) time.Duration

// ExponentialBackoff doubles from first to max. Each delay is cut by up to half at random.
func ExponentialBackoff(first, max time.Duration) Backoff {
	return func(attempt int) time.Duration {
		d := min(first, max)
		for ; attempt > 0 && d > 0 && d < max; attempt-- {
			d += min(d, max-d)
		}
		return jitter(d)
	}
}

// ConstantBackoff always waits d.
func ConstantBackoff(d time.Duration) Backoff {
	return func(int) time.Duration { return d }
}

func jitter(d time.Duration) time.Duration {
	if d <= 0 {
		return d
	}
	return d - rand.N(d/2+1)
}
