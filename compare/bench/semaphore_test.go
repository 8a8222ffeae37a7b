//go:build unix

package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/compare/bench"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

const (
	slots    = 16
	slotHold = 20 * time.Millisecond
)

func ourSemaphore(t testing.TB, addrs []string) bench.Lock {
	locker := rig.NewLocker(t, rig.Clients(t, addrs...))
	return func(ctx context.Context, name string) (func() error, error) {
		lease, err := locker.Semaphore(name, slots).Lock(ctx)
		return func() error { return lease.Unlock(ctx) }, err
	}
}

// pollingSemaphore is what programs build from mutexes: try a slot at random, and pause after each refusal.
func pollingSemaphore(t testing.TB, addrs []string) bench.Lock {
	locker := redsync.New(bench.Over(bench.Plain)(t, addrs)...)
	return func(ctx context.Context, name string) (func() error, error) {
		for ctx.Err() == nil {
			mutex := locker.NewMutex(name + ":" + strconv.Itoa(rand.N(slots)))
			if mutex.TryLockContext(ctx) == nil {
				return func() error { _, err := mutex.UnlockContext(ctx); return err }, nil
			}
			time.Sleep(5*time.Millisecond + rand.N(10*time.Millisecond))
		}
		return nil, ctx.Err()
	}
}

// saturate runs 8 processes of 16 callers, a millisecond away from the nodes each way.
func saturate(b *testing.B, fleet *rig.Fleet, open func(testing.TB, []string) bench.Lock) bench.Metrics {
	const warmUp, length = time.Second, 4 * time.Second
	name, from := newName(), time.Now().Add(warmUp)
	until := from.Add(length)
	var mu sync.Mutex
	var waits []time.Duration
	var busy time.Duration
	var callers sync.WaitGroup
	for range 8 {
		links := rig.Link(b, fleet.Addrs()...)
		for _, link := range links {
			link.Delay(time.Millisecond)
		}
		lock := open(b, links.Addrs())
		for range 16 {
			callers.Go(func() {
				for asked := time.Now(); asked.Before(until); asked = time.Now() {
					unlock, err := lock(background, name)
					if !assert.NoError(b, err) {
						return
					}
					got := time.Now()
					time.Sleep(slotHold)
					mu.Lock()
					if asked.After(from) {
						waits = append(waits, got.Sub(asked))
					}
					if got.After(from) && got.Before(until) {
						busy += slotHold
					}
					mu.Unlock()
					assert.NoError(b, unlock())
				}
			})
		}
	}
	callers.Wait()
	slices.Sort(waits)
	return bench.Metrics{
		"busy-%":          100 * busy.Seconds() / length.Seconds() / slots,
		"median-wait-ms":  waits[len(waits)/2].Seconds() * 1000,
		"longest-wait-ms": waits[len(waits)-1].Seconds() * 1000,
	}
}

// BenchmarkSemaphore has eight callers for each of 16 slots, who hold for 20 ms.
func BenchmarkSemaphore(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, _ *quorlock.Locker) {
		b.Run("quorlock", func(b *testing.B) { bench.Report(b, saturate(b, fleet, ourSemaphore)) })
		b.Run("redsync+polling", func(b *testing.B) { bench.Report(b, saturate(b, fleet, pollingSemaphore)) })
	})
}

// BenchmarkSlots times one caller's lock and unlock of a slot: when all are free, and when another process has all others.
func BenchmarkSlots(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, l *quorlock.Locker) {
		other := rig.NewLocker(b, rig.Clients(b, fleet.Addrs()...))
		measure := func(label string, size int, pool func(*quorlock.Locker) quorlock.Mutex) {
			for _, taken := range []int{0, size - 1} {
				b.Run(fmt.Sprintf("%s=%d,taken=%d", label, size, taken), func(b *testing.B) {
					leases := make([]*quorlock.Lease, taken)
					inParallel(b, 64, taken, func(i int) (err error) {
						leases[i], err = pool(other).Lock(background)
						return err
					})
					m := pool(l)
					for b.Loop() {
						require.NoError(b, cycle(m, nothing))
					}
					inParallel(b, 64, taken, func(i int) error { return leases[i].Unlock(background) })
				})
			}
		}
		for _, size := range []int{2, 10_000} {
			name := newName()
			measure("Semaphore", size, func(l *quorlock.Locker) quorlock.Mutex { return l.Semaphore(name, size) })
		}
		names := make([]string, 64)
		for i := range names {
			names[i] = newName()
		}
		measure("AnyMutex", len(names), func(l *quorlock.Locker) quorlock.Mutex { return l.AnyMutex(names) })
	})
}
