package workload

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/history"
)

// Mix has the probability of each choice that a caller makes. The zero Mix waits for one name, and holds it briefly.
type Mix struct {
	Read, Multi, Slot, Any  float64 // what it locks
	Try, Cancel             float64 // how it waits
	Fixed, MinHold, MaxHold float64 // its terms
	Long                    float64 // it holds for up to one and a half TTLs
	Fence, Extend, Detach   float64 // what it does meanwhile
	Abort                   float64 // it voids its MinHold
	Force                   float64 // it calls ForceUnlock first, which voids every MinHold
	Faults                  Faults
}

// Faults is the worst that happens to the callers, and so what they can expect beyond safety.
type Faults uint8

// The degrees of Faults.
const (
	Harsh  Faults = iota
	Gentle        // Redis stays usable, so a lease that is renewed is never lost
	None          // also, a token that is delivered twice in time resumes exactly once
)

// Caller is one goroutine of a process.
type Caller struct {
	*Workload
	Process *Process
	Mix     Mix
	Rand    *rand.Rand
}

func (c *Caller) chance(p float64) bool { return c.Rand.Float64() < p }

func (c *Caller) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(c.Rand.Int64N(int64(d)))
}

func (c *Caller) anyName() string { return c.Names[c.Rand.IntN(len(c.Names))] }

// Turn locks something, works and lets go. It returns an error if ctx ended a wait that had no limit of its own.
func (c *Caller) Turn(ctx context.Context) error {
	if c.chance(c.Mix.Force) && c.Process.Locker.ForceUnlock(ctx, c.anyName()) == nil {
		c.count("forced unlocks")
	}
	h := Hold{Process: c.Process, ttl: cmp.Or(c.Process.TTL, c.TTL), called: time.Now()}
	m, kind := c.mutex(&h, c.terms(&h))
	lease, err := c.acquire(ctx, m)
	if lease == nil {
		return err
	}
	h.Lease = lease
	if h.Names == nil {
		h.Names = []string{lease.Name()}
	}
	c.count(kind)
	c.use(ctx, h)
	return nil
}

// terms chooses the options of h.
func (c *Caller) terms(h *Hold) (opts []quorlock.Option) {
	if c.chance(c.Mix.Fixed) {
		h.mayExpire = true
		opts = append(opts, quorlock.WithWatchdog(false))
	}
	if c.chance(c.Mix.MaxHold) {
		h.mayExpire = true
		opts = append(opts, quorlock.WithMaxHold(c.TTL/10+c.upTo(c.TTL)))
	}
	if c.chance(c.Mix.MinHold) {
		h.minHold = c.upTo(c.LongestTTL)
		opts = append(opts, quorlock.WithMinHold(h.minHold))
	}
	if c.chance(c.Mix.Fence / 2) {
		h.fenced = true
		opts = append(opts, quorlock.WithFence(true))
	}
	return opts
}

// mutex chooses what h locks. It leaves h without names if only the lease can tell.
func (c *Caller) mutex(h *Hold, opts []quorlock.Option) (m quorlock.Mutex, kind string) {
	locker := c.Process.Locker
	h.Names = []string{c.anyName()}
	switch {
	case c.chance(c.Mix.Slot):
		h.Names, h.Semaphore = nil, history.Semaphore{Name: "semaphore", Size: c.Slots}
		return locker.Semaphore(h.Semaphore.Name, c.Slots, opts...), "slots"
	case c.chance(c.Mix.Any):
		h.Names = nil
		return locker.AnyMutex(c.Names, opts...), "any-of locks"
	case c.chance(c.Mix.Read):
		h.Shared = true
		return locker.RWMutex(h.Names[0], opts...).RLocker(), "reads"
	case c.chance(c.Mix.Multi) && len(c.Names) > 1:
		h.Names = slices.Clone(c.Names)
		c.Rand.Shuffle(len(h.Names), func(i, j int) { h.Names[i], h.Names[j] = h.Names[j], h.Names[i] })
		return locker.MultiMutex(h.Names, opts...), "multi-locks"
	}
	return locker.RWMutex(h.Names[0], opts...), "writes"
}

// acquire returns neither a lease nor an error if the caller gives up by its own choice, or its Locker has closed.
func (c *Caller) acquire(ctx context.Context, m quorlock.Mutex) (*quorlock.Lease, error) {
	if c.chance(c.Mix.Try) {
		lease, err := m.TryLock(ctx)
		if c.gaveUp(err) {
			c.count("failed tries")
		}
		return lease, nil
	}
	if c.chance(c.Mix.Cancel) {
		limited, cancel := context.WithTimeout(ctx, c.upTo(c.upTo(c.TTL)))
		defer cancel()
		lease, err := m.Lock(limited)
		if c.gaveUp(err) {
			c.count("cancelled waits")
		}
		return lease, nil
	}
	lease, err := m.Lock(ctx)
	if !c.gaveUp(err) {
		return lease, nil
	}
	if ctx.Err() == nil {
		c.failf("%s: Lock gave up unasked: %w", c.Process.Name, err)
	}
	return nil, err
}

// gaveUp reports whether a call to an open Locker failed, and checks that it gave exactly one reason.
func (c *Caller) gaveUp(err error) bool {
	if err == nil || errors.Is(err, quorlock.ErrClosed) {
		return false
	}
	if errors.Is(err, quorlock.ErrLocked) == errors.Is(err, quorlock.ErrUnavailable) {
		c.failf("%s: not exactly one of ErrLocked and ErrUnavailable: %w", c.Process.Name, err)
	}
	return true
}
