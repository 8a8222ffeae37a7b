//go:build unix

package bench

import (
	"context"
	"strconv"
	"time"
)

type caller struct {
	waits  []time.Duration // every wait, also those that end after the round
	inTime int
	errors int
}

// drive runs the load for length, and returns its figures and the number of locks taken.
func (c Case) drive(locks []Lock, length time.Duration) (Metrics, float64) {
	callers := len(locks) * c.Callers
	end, finished := time.Now().Add(length), make(chan caller, callers)
	for i := range callers {
		go func() {
			// Each caller has a context that can be cancelled, as a request does.
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			name := c.Prefix + strconv.FormatInt(end.UnixMilli(), 36) + ":"
			if !c.Contended {
				name += strconv.Itoa(i) + ":"
			}
			finished <- c.call(ctx, locks[i%len(locks)], name, end)
		}()
	}

	var waits []time.Duration
	var sum, squares, errors float64
	grace, cancel := context.WithDeadline(context.Background(), end.Add(stuckAfter))
	defer cancel()
	for range callers {
		k := caller{errors: 1}
		select {
		case k = <-finished:
		case <-grace.Done():
		}
		n := float64(k.inTime)
		waits, sum, squares, errors = append(waits, k.waits...), sum+n, squares+n*n, errors+float64(k.errors)
	}
	m := Metrics{"locks/s": sum / length.Seconds(), "p99-ms": quantile(waits, 0.99).Seconds() * 1000, "errors": errors}
	if c.Contended {
		m["jain"] = sum * sum / max(float64(callers)*squares, 1)
	}
	return m, float64(len(waits))
}

func (c Case) call(ctx context.Context, lock Lock, stem string, end time.Time) (k caller) {
	for start := time.Now(); start.Before(end); start = time.Now() {
		name := stem
		if !c.Contended {
			name += strconv.Itoa(len(k.waits) + k.errors)
		}
		unlock, err := lock(ctx, name)
		if err != nil {
			k.errors++
			continue
		}
		now := time.Now()
		if k.waits = append(k.waits, now.Sub(start)); now.Before(end) {
			k.inTime++
		}
		if c.Contended {
			time.Sleep(time.Millisecond)
		}
		if unlock() != nil {
			k.errors++
		}
	}
	return k
}
