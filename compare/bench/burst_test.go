//go:build unix

package bench_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/compare/bench"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// More work than a Locker can do at once. The largest cases need about 7 GiB, most of it for the callers' stacks.

// inUse returns the bytes that the process has from the system.
func inUse() float64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// watchMemory returns a function that ends the watch, and gives the most MiB by which the process grew.
func watchMemory() func() float64 {
	debug.FreeOSMemory()
	before, stop, peak := inUse(), make(chan struct{}), make(chan float64)
	go func() {
		most := before
		for {
			select {
			case <-time.After(20 * time.Millisecond):
				most = max(most, inUse())
			case <-stop:
				peak <- (max(most, inUse()) - before) / (1 << 20)
				return
			}
		}
	}()
	return func() float64 { close(stop); return <-peak }
}

// crowd is goroutines that each make one call.
type crowd struct {
	sync.WaitGroup
	failed, refused atomic.Int64
}

func (c *crowd) add(n int, call func() error) {
	for range n {
		c.Go(func() {
			switch err := call(); {
			case err == nil:
			case errors.Is(err, quorlock.ErrUnavailable):
				c.refused.Add(1)
			default:
				c.failed.Add(1)
			}
		})
	}
}

func (c *crowd) errors() float64 { return float64(c.failed.Load() + c.refused.Load()) }

func count(happened bool) float64 {
	if happened {
		return 1
	}
	return 0
}

// BenchmarkBurst has so many callers each lock and unlock a name of their own at once, beside a lease that must live.
func BenchmarkBurst(b *testing.B) {
	onEach(b, func(b *testing.B, _ *rig.Fleet, l *quorlock.Locker) {
		for _, callers := range []int{10_000, 150_000, 1_000_000} {
			b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
				bystander, memory, start := held(b, l.Mutex(newName())), watchMemory(), make(chan struct{})
				var c crowd
				c.add(callers, func() error {
					<-start
					return cycle(l.Mutex(newName()), nothing)
				})
				began := time.Now()
				close(start)
				c.Wait()
				bench.Report(b, bench.Metrics{
					"seconds": time.Since(began).Seconds(), "peak-MiB": memory(), "failed": c.errors(), "lost": count(bystander.Err() != nil),
				})
			})
		}
	})
}

// BenchmarkStampede times from a writer's Unlock until all the readers that waited for it have been and gone.
func BenchmarkStampede(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, l *quorlock.Locker) {
		for _, readers := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("readers=%d", readers), func(b *testing.B) {
				name, memory := newName(), watchMemory()
				writer := held(b, rig.NewLocker(b, rig.Clients(b, fleet.Addrs()...)).Mutex(name))
				var c crowd
				c.add(readers, func() error { return cycle(l.RWMutex(name).RLocker(), nothing) })
				rig.Eventually(b, "the readers", func() bool { return len(l.Snapshot().Blocked) == readers })
				began := time.Now()
				require.NoError(b, writer.Unlock(background))
				c.Wait()
				bench.Report(b, bench.Metrics{"seconds": time.Since(began).Seconds(), "peak-MiB": memory(), "failed": c.errors()})
			})
		}
	})
}

// BenchmarkTooManyLeases asks for a million leases, and holds those that it gets for two TTLs.
func BenchmarkTooManyLeases(b *testing.B) {
	onEach(b, func(b *testing.B, _ *rig.Fleet, l *quorlock.Locker) {
		leases, memory := make([]*quorlock.Lease, 1_000_000), watchMemory()
		inParallel(b, 256, len(leases), func(i int) (err error) {
			if leases[i], err = l.Mutex(newName()).Lock(background); errors.Is(err, quorlock.ErrUnavailable) {
				return nil
			}
			return err
		})
		time.Sleep(20 * time.Second)
		figures := bench.Metrics{"peak-MiB": memory()}
		for _, lease := range leases {
			figures["granted"] += count(lease != nil)
			figures["lost"] += count(lease != nil && lease.Err() != nil)
		}
		b.Run("asked=1000000", func(b *testing.B) { bench.Report(b, figures) })
	})
}

// BenchmarkTooManyCalls sends three million callers to one name that is held. Memory must stop growing at the limit.
func BenchmarkTooManyCalls(b *testing.B) {
	const callers, wave, limit = 3_000_000, 10_000, 1 << 20
	l := rig.NewLocker(b, rig.Clients(b, rig.Real(b, 1).Addrs()...))
	m, memory := l.Mutex(newName()), watchMemory()
	holder := held(b, m)
	var c crowd
	for sent := wave; sent <= callers; sent += wave {
		c.add(wave, func() error { return quorlock.Do(background, m, context.Context.Err) })
		for c.refused.Load() < int64(sent-limit-wave) {
			time.Sleep(time.Millisecond)
		}
	}
	lost := holder.Unlock(background) != nil
	c.Wait()
	figures := bench.Metrics{"peak-MiB": memory(), "refused": float64(c.refused.Load()), "failed": float64(c.failed.Load()), "lost": count(lost)}
	b.Run("nodes=1/callers=3000000", func(b *testing.B) { bench.Report(b, figures) })
}
