package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/history"
)

// use works under a lease, and then unlocks it or hands it to other processes.
func (c *Caller) use(ctx context.Context, h Hold) {
	c.count("grants")
	from, over := time.Since(c.Start), func() {}
	if c.OnHold != nil {
		over = c.OnHold(h)
	}
	fence := c.work(ctx, h)
	token := c.detach(h)

	// The record ends before the lock can pass on, so that a slow goroutine cannot fake an overlap.
	to := min(h.Until().Sub(c.Start), time.Since(c.Start))
	over()
	for _, name := range h.Names {
		c.log.Add(history.Lease{Name: name, Holder: h.Process.Name, Shared: h.Shared, From: from, To: to, Fence: fence})
	}
	if token != "" {
		c.resume(ctx, h.Names, token)
	} else if err := h.Unlock(ctx); errors.Is(err, quorlock.ErrLost) {
		c.count("lost leases")
	}
}

// work returns the lease's fence, if it drew one.
func (c *Caller) work(ctx context.Context, h Hold) (fence int64) {
	length := c.upTo(c.TTL / 100)
	if c.chance(c.Mix.Long) {
		length = c.upTo(c.TTL * 3 / 2)
	}
	first := c.upTo(length)
	c.stay(h, first)
	if c.chance(c.Mix.Extend) && h.Extend(ctx, c.TTL/2+c.upTo(c.LongestTTL-c.TTL/2)) == nil {
		c.count("extensions")
	}
	if c.chance(c.Mix.Fence) && !h.Shared {
		var err error
		if fence, err = h.Fence(ctx); err == nil {
			c.count("fences")
		}
	}
	c.stay(h, length-first)
	return fence
}

// stay holds on for d. A lease that ends sooner is used up to its Until, as by a holder that is slow to stop.
func (c *Caller) stay(h Hold, d time.Duration) {
	for end := time.Now().Add(d); ; {
		now := time.Now()
		left := h.Until().Sub(now)
		if left <= 0 && h.Err() == nil {
			c.failf("%s: a lease is alive after its validity has ended", h.Process.Name)
		}
		if left <= 0 || !now.Before(end) {
			return
		}
		time.Sleep(min(left, end.Sub(now)))
	}
}

// detach may detach h and let its token travel for a while, in which the lock must stay taken.
func (c *Caller) detach(h Hold) (token string) {
	if !c.chance(c.Mix.Detach) || h.Shared || len(h.Names) > 1 {
		return ""
	}
	token, err := h.Detach()
	if err != nil {
		return ""
	}
	time.Sleep(c.upTo(2 * c.TTL >> c.Rand.IntN(6)))
	return token
}

// resume delivers a token twice, as a message queue may. It must work at most once.
func (c *Caller) resume(ctx context.Context, names []string, token string) {
	var heirs sync.WaitGroup
	var resumed [2]bool
	// The nodes remember a spent token for one TTL, which Extend may have halved.
	remembered := time.Now().Add(c.TTL * 9 / 10)
	if c.Mix.Extend > 0 {
		remembered = remembered.Add(-c.TTL / 2)
	}
	for i, delay := range []time.Duration{0, c.upTo(c.TTL >> c.Rand.IntN(4))} {
		heir := Caller{c.Workload, c.Processes[c.Rand.IntN(len(c.Processes))], c.Mix, rand.New(rand.NewPCG(c.Rand.Uint64(), 0))}
		heir.Mix.Detach = 0
		heirs.Go(func() {
			time.Sleep(delay)
			if lease, err := heir.Process.Locker.Resume(ctx, names[0], token); err == nil {
				resumed[i] = time.Now().Before(remembered)
				c.count("resumptions")
				heir.use(ctx, Hold{Lease: lease, Process: heir.Process, Names: names})
			}
		})
	}
	heirs.Wait()
	if resumed[0] && resumed[1] {
		c.failf("a token of %s was resumed twice", c.Process.Name)
	}
}
