package acquire

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
)

// Slots is a Semaphore or an AnyMutex: so many ordinary locks, of which a caller gets one, and a gate. That is a
// further ordinary lock, in whose queue callers wait while no slot is free. Only its holder may take a slot then.
// A slot's release rings a bell, which wakes the gate's holder.
//
// The gate gives the order of arrival, and safety does not depend on it: each slot is won by its own majority.
type Slots struct {
	gate   string
	size   int
	prefix string   // of a Semaphore's slots
	names  []string // of an AnyMutex's
}

// Semaphore returns the slots name#0 up to name#size-1.
func Semaphore(name string, size int) (*Slots, error) {
	if err := config.CheckNames(name); err != nil {
		return nil, err
	}
	if size < 1 || size > config.MaxNames {
		return nil, errs.Invalidf("a semaphore's size of %d is not from 1 to %d", size, config.MaxNames)
	}
	return &Slots{gate: name + "#gate", size: size, prefix: name + "#"}, nil
}

// AnyOf returns slots with the given names, which are sorted and distinct.
func AnyOf(names []string) (*Slots, error) {
	if err := config.CheckNames(names...); err != nil {
		return nil, err
	}
	digest := sha256.New()
	for _, name := range names {
		digest.Write(append(strconv.AppendInt(nil, int64(len(name)), 10), ':'))
		digest.Write([]byte(name))
	}
	return &Slots{gate: fmt.Sprintf("any-of-%x#gate", digest.Sum(nil)[:12]), size: len(names), names: names}, nil
}

func (s *Slots) name(slot int) string {
	if s.names != nil {
		return s.names[slot]
	}
	return s.prefix + strconv.Itoa(slot)
}

func (s *Slots) allNames() []string {
	if s.names != nil {
		return s.names
	}
	names := make([]string, s.size)
	for slot := range names {
		names[slot] = s.name(slot)
	}
	return names
}

// LockSlot gets a lease on one of slots. The spec has no names. It never nests.
func (e *Engine) LockSlot(ctx context.Context, slots *Slots, spec *held.Spec, waits bool, site event.Site) (*held.Lease, error) {
	p := e.pools.enter(e, slots)
	defer p.leave()
	c := e.newCall(ctx, spec, waits, site)
	return c.admit(func() (*held.Lease, error) {
		switch {
		case c.denied != nil:
			return nil, c.denied
		case waits:
			return c.lockSlot(p)
		}
		return c.tryLockSlot(p)
	})
}

// lockSlot tries one slot, and then waits its turn. It skips the try if others are probably waiting, as a slot that it took
// out of turn would be kept from them for a round trip.
func (c *call) lockSlot(p *pool) (*held.Lease, error) {
	if err := errs.Abandoned(c.ctx); err != nil {
		return nil, err
	}
	if p.expectsWait() {
		return c.awaitSlot(p, nil)
	}
	lease, _, err := c.trySlotInTurn(p, p.reserveAny(), true)
	if errs.Passing(err) && c.ctx.Err() == nil {
		return c.awaitSlot(p, err)
	}
	if errs.Passing(err) {
		err = errs.GaveUp(err, c.ctx.Err())
	}
	return lease, err
}

// tryLockSlot tries one slot at random, and then those that are free. For a Semaphore it gives way to waiters.
func (c *call) tryLockSlot(p *pool) (*held.Lease, error) {
	if err := errs.Abandoned(c.ctx); err != nil {
		return nil, err
	}
	refused := map[int]bool{}
	for slot, yields := p.reserveAny(), 0; slot != noSlot; {
		lease, yielded, err := c.trySlotInTurn(p, slot, p.names == nil)
		switch {
		case !errors.Is(err, errs.ErrLocked) || c.ctx.Err() != nil:
			return lease, err
		case yielded:
			if err := c.beforeRetryOfSlot(err, yields); err != nil {
				return nil, err
			}
			yields++
		default:
			refused[slot] = true // so that it ends, even if a slot goes on looking free
		}
		free, err := c.nodes.Free(c.voteCall(c.ctx, c.cfg), p.allNames())
		if err != nil {
			return nil, err
		}
		rand.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
		slot = p.reserveFirst(free, refused)
	}
	return nil, c.slotsLocked()
}

func (c *call) slotsLocked() error { return &errs.Locked{Name: c.spec.Pool} }

// trySlotInTurn is trySlot, but if polite it yields to anybody at the gate. It asks that in the same round trip, and
// gives the slot back if so.
func (c *call) trySlotInTurn(p *pool, slot int, polite bool) (lease *held.Lease, yielded bool, err error) {
	if !polite {
		lease, err = c.trySlot(p, slot, nil)
		return lease, false, err
	}
	var unknown error
	lease, err = c.trySlot(p, slot, func() {
		var free []int
		free, unknown = c.nodes.Free(c.voteCall(c.ctx, c.cfg), []string{p.gate})
		yielded = len(free) == 0 || p.hasWaiters()
	})
	if err != nil || !yielded {
		return lease, false, err
	}
	c.discard(lease, 0)
	return nil, true, cmp.Or(unknown, c.slotsLocked())
}

// trySlot makes a TryLock's attempts at a slot that the caller has reserved. The reservation ends with the Lock.
func (c *call) trySlot(p *pool, slot int, meanwhile func()) (*held.Lease, error) {
	if slot == noSlot {
		return nil, c.slotsLocked()
	}
	spec := *c.spec
	spec.Names = []string{p.name(slot)}
	lease := c.keeper.NewLease(&spec, c.caller)
	r := c.newRequest(lease.Ref(0), spec.Names[0])
	r.meanwhile = meanwhile
	r.gone = func(released bool) {
		p.unreserve(slot, released)
		if released {
			p.engine.nodes.Ring(p.gate, strconv.Itoa(slot), spec.Config.Timeouts(spec.Config.TTL))
		}
	}
	if _, err := c.compete(&r); err != nil {
		p.unreserve(slot, false)
		return nil, err
	}
	return lease, nil
}

// awaitSlot waits in the pool's queue, and tries each slot that it is offered. reason is why it has to, or nil.
func (c *call) awaitSlot(p *pool, reason error) (*held.Lease, error) {
	w, err := p.join(c, reason)
	if err != nil {
		return nil, err
	}
	defer p.quit(w)
	c.waited = true
	for {
		c.block(c.spec.Pool, false)
		err := c.wait(c.ctx, errs.ErrNoAnswer, w.offered, nil)
		if errors.Is(err, errs.ErrClosed) {
			return nil, err
		}
		if err != nil {
			return nil, errs.GaveUp(p.why(), c.ctx.Err())
		}
		slot, err := p.accept(w)
		if err != nil {
			return nil, err
		}
		lease, err := c.trySlot(p, slot, nil)
		if !errs.Passing(err) {
			return lease, err
		}
		if c.ctx.Err() == nil {
			p.failed(w, err)
		}
	}
}
