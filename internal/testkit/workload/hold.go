package workload

import (
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/history"
)

// Hold is a lease that a caller relies on.
type Hold struct {
	*quorlock.Lease
	Process   *Process
	Names     []string
	Shared    bool
	Semaphore history.Semaphore // the one that it holds a slot of, if any

	called       time.Time // when Lock or TryLock was
	ttl, minHold time.Duration
	mayExpire    bool // it is fixed, has a MaxHold, or was given a TTL too short for the faults
	fenced       bool // by WithFence
	resumed      bool
}

// use works under a lease, and then unlocks it or hands it to other processes.
func (c *Caller) use(ctx context.Context, h Hold) {
	c.count("grants")
	from, kept := time.Now(), c.kept(h)
	over := func(time.Time) {}
	if c.OnHold != nil {
		over = c.OnHold(h)
	}
	fence := c.work(ctx, &h)
	token := c.detach(h)
	unlock := h.Unlock
	if token == "" && !h.resumed && c.chance(c.Mix.Abort) { // a detached lease has left its MinHold in the history
		c.count("aborts")
		unlock, kept = h.Abort, time.Time{}
	}

	// The record ends before the lock can pass on, so that a slow goroutine cannot fake an overlap.
	record := history.Lease{
		Holder: h.Process.Name, Shared: h.Shared, Fence: fence, Resumed: h.resumed, Semaphore: h.Semaphore,
		From: from.Sub(c.Start), To: min(h.Until().Sub(c.Start), time.Since(c.Start)), Kept: max(kept.Sub(c.Start), 0),
	}
	for _, name := range h.Names {
		record.Name = name
		c.log.Add(record)
	}
	if token != "" {
		over(time.Time{}) // the key will be an heir's
		c.resume(ctx, h, token)
		return
	}
	over(kept)
	c.checkEnd(h, unlock(ctx))
}

// kept returns a time until which the MinHold of a new lease surely keeps its lock, or zero.
func (c *Caller) kept(h Hold) time.Time {
	if h.minHold == 0 || c.Mix.Force > 0 {
		return time.Time{}
	}
	acquired := h.called
	if sent := h.Until().Add(-h.ttl); c.FakeClock && len(h.Names) == 1 && sent.After(acquired) {
		acquired = sent
	}
	c.count("kept locks")
	drift := h.minHold/100 + 2*time.Millisecond
	return acquired.Add(h.minHold - drift)
}

// checkEnd checks the error of an Unlock.
func (c *Caller) checkEnd(h Hold, err error) {
	lost := errors.Is(err, quorlock.ErrLost)
	if lost {
		c.count("lost leases")
	}
	if c.Mix.Faults == Harsh || c.Mix.Force > 0 || h.mayExpire {
		return
	}
	c.count("leases that had to last")
	if lost {
		c.failf("%s lost %v, which it could have renewed: %w", h.Process.Name, h.Names, err)
	}
}

// work returns the lease's fence, if it drew one.
func (c *Caller) work(ctx context.Context, h *Hold) (fence int64) {
	length := c.upTo(c.TTL / 100)
	if c.chance(c.Mix.Long) {
		length = c.upTo(h.ttl * 3 / 2)
	}
	first := c.upTo(length)
	c.stay(*h, first)
	if c.chance(c.Mix.Extend) {
		c.extend(ctx, h)
	}
	if (c.chance(c.Mix.Fence) || h.fenced) && !h.Shared {
		var err error
		if fence, err = h.Fence(ctx); err == nil {
			c.count("fences")
		}
		if err == nil && h.fenced {
			c.count("fences drawn with the lock")
		}
	}
	c.stay(*h, length-first)
	return fence
}

func (c *Caller) extend(ctx context.Context, h *Hold) {
	ttl := c.TTL/2 + c.upTo(c.LongestTTL-c.TTL/2)
	if ttl < c.TTL && c.Mix.Faults != None {
		h.mayExpire = true
	}
	err := h.Extend(ctx, ttl)
	if errors.Is(err, quorlock.ErrInvalid) {
		c.failf("%s: Extend by %v: %w", h.Process.Name, ttl, err)
	}
	if err == nil {
		h.ttl = ttl
		c.count("extensions")
	}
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
		// A loss moves Until back, and a long lease must then stop in time too.
		select {
		case <-time.After(min(left, end.Sub(now))):
		case <-h.Done():
			time.Sleep(min(time.Until(h.Until()), time.Until(end)))
		}
	}
}
