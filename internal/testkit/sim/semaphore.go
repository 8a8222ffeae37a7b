package sim

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock"
)

// pool chooses a semaphore or an AnyMutex of the given size, and returns what makes it for a process.
func (s *schedule) pool(size int) func(*process) quorlock.Mutex {
	if s.plan.chance(0.7) {
		return func(p *process) quorlock.Mutex { return p.Locker.Semaphore("drill", size) }
	}
	return func(p *process) quorlock.Mutex { return p.Locker.AnyMutex([]string{"x", "y", "z"}[:size]) }
}

// fairnessDrill checks that no waiter starves while callers take slots again as fast as they can.
func (s *schedule) fairnessDrill() {
	const turns, hold = 4, 200 * time.Millisecond
	s.settle()
	survivors := s.survivors()
	callers := slices.Concat(survivors, survivors[:1], survivors[:1])
	pool := s.pool(pick(s.plan, 1, 2))
	ctx, cancel := context.WithTimeout(context.Background(), s.patience())
	defer cancel()
	var grants atomic.Int64
	var running sync.WaitGroup
	for _, p := range callers {
		running.Go(func() {
			for range turns {
				before := grants.Load()
				lease, err := pool(p).Lock(ctx)
				if err != nil {
					s.do(func() { s.failf("a waiter of %s never got a slot: %v", p.Name, err) })
					return
				}
				// Each other caller is ahead once, and may get in once more while this one is on its way to the queue.
				if ahead := grants.Add(1) - 1 - before; ahead > int64(2*(len(callers)-1)) {
					s.do(func() { s.failf("%d grants passed a waiter of %s, among %d callers", ahead, p.Name, len(callers)) })
				}
				time.Sleep(hold)
				_ = lease.Unlock(ctx)
			}
		})
	}
	running.Wait()
	s.do(func() { s.seen["fair semaphores"]++ })
}

// crashedHolderDrill checks that a waiter has the slot of a crashed holder at its first look after one TTL.
func (s *schedule) crashedHolderDrill() {
	const roundTrips = 200 * time.Millisecond
	s.settle()
	survivors := s.survivors()
	if len(survivors) < 2 {
		return
	}
	holder, waiter, size := survivors[0], survivors[1], pick(s.plan, 1, 2, 3)
	pool := s.pool(size)
	ctx, cancel := context.WithTimeout(context.Background(), s.patience())
	defer cancel()
	for range size {
		if _, err := pool(holder).Lock(ctx); err != nil {
			s.do(func() { s.failf("%s never got a free slot: %v", holder.Name, err) })
			return
		}
	}
	untilCrash := s.plan.upTo(s.ttl)
	due := time.Now().Add(untilCrash + holder.TTL + holder.TTL/100 + waiter.backoff + roundTrips)
	s.do(func() { s.after(untilCrash, func() { s.halt(holder, true) }) })
	lease, err := pool(waiter).Lock(ctx)
	s.do(func() {
		s.seen["slots that came back"]++
		if late := time.Since(due); err != nil || late > 0 {
			s.failf("%s got the slot of a crashed holder %v late: %v", waiter.Name, late, err)
		}
	})
	if err == nil {
		_ = lease.Unlock(ctx)
	}
}
