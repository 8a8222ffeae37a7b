package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorlock/quorlock"
)

// detach may detach h and let its token travel for a while, in which the lock must stay taken.
func (c *Caller) detach(h Hold) (token string) {
	if !c.chance(c.Mix.Detach) || h.Shared || len(h.Names) > 1 {
		return ""
	}
	token, err := h.Detach()
	if err != nil {
		return ""
	}
	time.Sleep(c.upTo(2 * h.ttl >> c.Rand.IntN(6)))
	return token
}

// resume delivers a token twice, as a message queue may, and often at the same moment. It must work at most once.
func (c *Caller) resume(ctx context.Context, h Hold, token string) {
	// The nodes remember a spent token for one TTL, which an Extend that reported no success may have halved.
	remembered := time.Now().Add(c.TTL * 9 / 10)
	if c.Mix.Extend > 0 {
		remembered = remembered.Add(-c.TTL / 2)
	}
	mustResume := c.Mix.Faults == None && c.Mix.Force == 0 && !h.mayExpire && time.Until(h.Until()) > c.TTL/2
	var gap time.Duration
	if c.chance(0.7) {
		gap = c.upTo(c.TTL >> c.Rand.IntN(4))
	}

	var heirs sync.WaitGroup
	var resumed, inTime [2]bool
	var errs [2]error
	for i, delay := range []time.Duration{0, gap} {
		heir := Caller{c.Workload, c.Processes[c.Rand.IntN(len(c.Processes))], c.Mix, rand.New(rand.NewPCG(c.Rand.Uint64(), 0))}
		heir.Mix.Detach = 0
		heirs.Go(func() {
			time.Sleep(delay)
			lease, err := heir.Process.Locker.Resume(ctx, h.Names[0], token)
			if err != nil {
				errs[i] = err
				return
			}
			resumed[i], inTime[i] = true, time.Now().Before(remembered)
			c.count("resumptions")
			heir.use(ctx, h.resumedBy(heir.Process, lease))
		})
	}
	heirs.Wait()

	if inTime[0] && inTime[1] {
		c.failf("a token of %s was resumed twice", c.Process.Name)
	}
	if !mustResume || errors.Is(errs[0], quorlock.ErrClosed) || errors.Is(errs[1], quorlock.ErrClosed) {
		return
	}
	if gap == 0 {
		c.count("simultaneous resumptions")
	}
	if !resumed[0] && !resumed[1] {
		c.failf("nobody resumed a valid token of %s: %w", c.Process.Name, errors.Join(errs[:]...))
	}
}

func (h Hold) resumedBy(heir *Process, lease *quorlock.Lease) Hold {
	h.Lease, h.Process, h.resumed = lease, heir, true
	h.fenced = false
	h.minHold = 0 // it is in the history already
	return h
}
