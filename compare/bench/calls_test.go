//go:build unix

package bench_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/compare/bench"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/otellock"
)

// The calls that the peers lack, and the cost of holding many locks.

// background can be cancelled, as a request's context can.
var background, _ = context.WithCancel(context.Background())

func cycle(m quorlock.Mutex, work func(*quorlock.Lease) error) error {
	lease, err := m.Lock(background)
	if err != nil {
		return err
	}
	return errors.Join(work(lease), lease.Unlock(background))
}

func nothing(*quorlock.Lease) error { return nil }

func held(b *testing.B, m quorlock.Mutex) *quorlock.Lease {
	lease, err := m.Lock(background)
	require.NoError(b, err)
	b.Cleanup(func() { _ = lease.Unlock(background) })
	return lease
}

// inParallel calls f for 0 up to n on so many callers.
func inParallel(b *testing.B, callers, n int, f func(i int) error) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := f(i); err != nil {
					assert.NoError(b, err)
					return
				}
			}
		})
	}
	running.Wait()
}

// call prepares one kind of call on a name of its own.
type call struct {
	name    string
	prepare func(b *testing.B, l *quorlock.Locker, name string) func() error
}

var calls = []call{
	{"Lock+Unlock", func(_ *testing.B, l *quorlock.Locker, name string) func() error {
		return func() error { return cycle(l.Mutex(name), nothing) }
	}},
	{"Do", func(_ *testing.B, l *quorlock.Locker, name string) func() error {
		return func() error { return quorlock.Do(background, l.Mutex(name), context.Context.Err) }
	}},
	{"nested_Do", func(b *testing.B, l *quorlock.Locker, name string) func() error {
		ctx := quorlock.Share(held(b, l.Mutex(name)).Context(background))
		return func() error { return quorlock.Do(ctx, l.Mutex(name), context.Context.Err) }
	}},
	{"TryLock_when_held", func(b *testing.B, l *quorlock.Locker, name string) func() error {
		held(b, l.Mutex(name))
		return func() error {
			if _, err := l.Mutex(name).TryLock(background); !errors.Is(err, quorlock.ErrLocked) {
				return errors.Join(errors.New("not refused"), err)
			}
			return nil
		}
	}},
	{"Extend", func(b *testing.B, l *quorlock.Locker, name string) func() error {
		lease := held(b, l.Mutex(name))
		return func() error { return lease.Extend(background, 0) }
	}},
	{"Lock+Fence+Unlock", func(_ *testing.B, l *quorlock.Locker, name string) func() error {
		return func() error {
			return cycle(l.Mutex(name), func(lease *quorlock.Lease) error { _, err := lease.Fence(background); return err })
		}
	}},
	{"Detach+Resume", func(b *testing.B, l *quorlock.Locker, name string) func() error {
		lease := held(b, l.Mutex(name))
		return func() error {
			token, err := lease.Detach()
			if err == nil {
				lease, err = l.Resume(background, name, token)
			}
			return err
		}
	}},
	{"Inspect", func(b *testing.B, l *quorlock.Locker, name string) func() error {
		held(b, l.Mutex(name))
		return func() error { _, err := l.Inspect(background, name); return err }
	}},
}

var serial atomic.Int64

func newName() string { return "name:" + strconv.FormatInt(serial.Add(1), 10) }

// onEach runs f on one node and on five.
func onEach(b *testing.B, f func(b *testing.B, fleet *rig.Fleet, l *quorlock.Locker)) {
	for _, nodes := range []int{1, 5} {
		b.Run(fmt.Sprintf("nodes=%d", nodes), func(b *testing.B) {
			fleet := rig.Real(b, nodes)
			locker := rig.NewLocker(b, rig.Clients(b, fleet.Addrs()...))
			require.NoError(b, cycle(locker.Mutex("warm-up"), nothing))
			f(b, fleet, locker)
		})
	}
}

func timeCall(b *testing.B, c call, l *quorlock.Locker, callers int) {
	b.Run(fmt.Sprintf("%s,callers=%d", c.name, callers), func(b *testing.B) {
		prepared := make([]func() error, callers)
		for i := range prepared {
			prepared[i] = c.prepare(b, l, newName())
		}
		var left atomic.Int64
		left.Store(int64(b.N))
		b.ResetTimer()
		inParallel(b, callers, callers, func(i int) (err error) {
			for err == nil && left.Add(-1) >= 0 {
				err = prepared[i]()
			}
			return err
		})
		b.StopTimer()
	})
}

func BenchmarkCalls(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, l *quorlock.Locker) {
		observer, err := otellock.New(
			otellock.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))),
			otellock.WithTracerProvider(trace.NewTracerProvider()))
		require.NoError(b, err)
		observed := rig.NewLocker(b, rig.Clients(b, fleet.Addrs()...), quorlock.WithObserver(observer))
		for _, callers := range []int{1, 256} {
			for _, c := range calls {
				timeCall(b, c, l, callers)
			}
			timeCall(b, call{"Lock+Unlock+otellock", calls[0].prepare}, observed, callers)
		}
	})
}

// BenchmarkReaders times one reader's lock and unlock while so many hold the name at once.
func BenchmarkReaders(b *testing.B) {
	onEach(b, func(b *testing.B, _ *rig.Fleet, l *quorlock.Locker) {
		for _, readers := range []int{1, 100, 1000} {
			b.Run(fmt.Sprintf("one_among=%d", readers), func(b *testing.B) {
				m := l.RWMutex(newName()).RLocker()
				for range readers - 1 {
					held(b, m)
				}
				for b.Loop() {
					require.NoError(b, cycle(m, nothing))
				}
			})
			b.Run(fmt.Sprintf("all_cycling=%d", readers), func(b *testing.B) {
				m := l.RWMutex(newName()).RLocker()
				inParallel(b, readers, b.N, func(int) error { return cycle(m, nothing) })
			})
		}
	})
}

// BenchmarkSets has a millisecond added each way, so that its times show the round trips.
func BenchmarkSets(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, _ *quorlock.Locker) {
		p := fleet.Process()
		for _, link := range p.Links {
			link.Delay(time.Millisecond)
		}
		for _, size := range []int{1, 2, 10, 100, 1000} {
			b.Run(fmt.Sprintf("names=%d", size), func(b *testing.B) {
				names := make([]string, size)
				for i := range names {
					names[i] = newName()
				}
				for b.Loop() {
					require.NoError(b, cycle(p.MultiMutex(names), nothing))
				}
			})
		}
	})
}

func BenchmarkHeld(b *testing.B) {
	const count, defaultTTL = 100_000, 10 * time.Second
	leases, names := make([]*quorlock.Lease, count), make([]string, count)
	for i := range names {
		names[i] = newName()
	}
	fleet := rig.Real(b, 5)
	locker := rig.NewLocker(b, rig.Clients(b, fleet.Addrs()...))
	require.NoError(b, cycle(locker.Mutex("warm-up"), nothing))
	before := bench.Heap()
	inParallel(b, 256, count, func(i int) (err error) {
		leases[i], err = locker.Mutex(names[i]).Lock(background)
		return err
	})
	goroutines := 0
	for end := time.Now().Add(3 * defaultTTL); time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
		goroutines = max(goroutines, runtime.NumGoroutine())
	}
	size, lost := bench.Heap()-before, 0
	for _, lease := range leases {
		if lease == nil || lease.Err() != nil {
			lost++
		}
	}
	b.Run("nodes=5/leases=100000", func(b *testing.B) {
		bench.Report(b, bench.Metrics{"lost": float64(lost), "B/lease": float64(size) / count, "goroutines": float64(goroutines)})
	})
}

// BenchmarkNames measures what is left after a million distinct names have been locked and unlocked.
func BenchmarkNames(b *testing.B) {
	onEach(b, func(b *testing.B, fleet *rig.Fleet, l *quorlock.Locker) {
		churn := func(n int) int64 {
			inParallel(b, 256, n, func(int) error { return cycle(l.Mutex(newName()), nothing) })
			time.Sleep(time.Second)
			return bench.Heap()
		}
		before := churn(10_000)
		growth := churn(1_000_000) - before
		b.Run("names=1000000", func(b *testing.B) {
			bench.Report(b, bench.Metrics{"heap-growth-KiB": float64(growth) / 1024, "keys-left": float64(len(fleet.Keys("")))})
		})
	})
}
