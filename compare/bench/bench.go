//go:build unix

// Package bench compares lock libraries on the same servers, in alternating rounds.
package bench

import (
	"cmp"
	"context"
	"flag"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

var (
	rounds = flag.Int("rounds", 5, "rounds for each contender")
	window = flag.Duration("window", time.Second, "length of a round; contended cases take three times as long")
	only   = flag.String("only", "", "run just the contenders of these names, separated by commas")
)

// stuckAfter is how long after a round a caller that has not returned is left behind, and counted as an error.
const stuckAfter = 12 * time.Second

// Lock takes a lock, waiting as long as it takes.
type Lock func(ctx context.Context, name string) (unlock func() error, err error)

// Contender is one set-up of one library.
type Contender struct {
	Name string
	// Open returns what one process would have. It is closed with t.
	Open func(t testing.TB, addrs []string) Lock
}

// Case is a deployment and a load.
type Case struct {
	Nodes     int
	Cluster   bool          // Nodes are the masters of a Redis Cluster
	Frozen    int           // so many nodes freeze after the warm-up
	Delay     time.Duration // added each way
	Processes int           // 1 if 0
	Callers   int           // in each process
	Contended bool          // all take one name, and hold it for a millisecond
	Prefix    string        // of every name
	Evicting  bool          // the servers have a memory limit and volatile-lru, like most hosted ones
}

// Metrics are the figures of one round, by unit.
type Metrics map[string]float64

// Compare measures each contender in turn, round after round, and reports the medians as sub-benchmarks.
func Compare(b *testing.B, c Case, contenders ...Contender) {
	if *only != "" {
		contenders = slices.DeleteFunc(contenders, func(k Contender) bool { return !slices.Contains(strings.Split(*only, ","), k.Name) })
	}
	servers, addrs := c.deploy(b)
	samples := make([][]Metrics, len(contenders))
	for round := range *rounds {
		for place := range contenders {
			i := (place + round) % len(contenders)
			samples[i] = append(samples[i], c.round(b, contenders[i], servers, addrs))
		}
	}
	for i, k := range contenders {
		b.Run(k.Name, func(b *testing.B) { Report(b, samples[i]...) })
	}
}

// Report reports the median of each metric, in place of the time of a benchmark that was measured otherwise.
func Report(b *testing.B, samples ...Metrics) {
	b.ReportMetric(0, "ns/op")
	for unit := range samples[0] {
		var values []float64
		for _, s := range samples {
			values = append(values, s[unit])
		}
		b.ReportMetric(quantile(values, 0.5), unit)
	}
}

func quantile[T cmp.Ordered](values []T, q float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)))]
}

func (c Case) deploy(b *testing.B) (servers []*rig.Server, addrs []string) {
	if c.Cluster {
		cluster := rig.StartCluster(b, c.Nodes, false)
		return cluster.Masters, cluster.Addrs()
	}
	var args []string
	if c.Evicting {
		args = []string{"--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"}
	}
	fleet := rig.Real(b, c.Nodes, args...)
	if c.Delay == 0 {
		return fleet.Servers, fleet.Addrs()
	}
	links := rig.Link(b, fleet.Addrs()...)
	for _, link := range links {
		link.Delay(c.Delay)
	}
	return fleet.Servers, links.Addrs()
}

// scope closes a round's clients when the round ends, so that no contender works in another's time.
type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scope) close() {
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
}

func (c Case) round(b *testing.B, k Contender, servers []*rig.Server, addrs []string) Metrics {
	s := &scope{TB: b}
	defer s.close()
	var locks []Lock
	for range max(c.Processes, 1) {
		lock := k.Open(s, addrs)
		// The first lock connects, which for a fleet can take longer than the warm-up below.
		unlock, err := lock(b.Context(), "warm-up")
		require.NoError(b, err, k.Name)
		require.NoError(b, unlock(), k.Name)
		locks = append(locks, lock)
	}
	warm := c
	warm.Contended = false
	warm.drive(locks, *window/5)
	for _, server := range servers[:c.Frozen] {
		server.Freeze()
		defer server.Thaw()
	}
	servers = servers[c.Frozen:]
	heap := Heap()

	length := *window
	if c.Contended || c.Frozen > 0 {
		length *= 3
	}
	before := spent(servers)
	m, count := c.drive(locks, length)
	for unit, after := range spent(servers) {
		m[unit] = (after - before[unit]) / max(count, 1)
	}
	if c.Frozen > 0 {
		m["goroutines"], m["heap-growth-KiB"] = float64(runtime.NumGoroutine()), float64(Heap()-heap)/1024
	}
	return m
}

// spent returns what the servers and this process have used so far: commands, inside scripts too, and CPU time.
func spent(servers []*rig.Server) Metrics {
	sum := func(field string) (total float64) {
		for _, server := range servers {
			n, _ := strconv.ParseFloat(server.Info(field), 64)
			total += n
		}
		return total
	}
	var self syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	return Metrics{
		"cmds/lock": sum("total_commands_processed"),
		"redis-µs":  (sum("used_cpu_user") + sum("used_cpu_sys")) * 1e6,
		"go-µs":     float64(self.Utime.Nano()+self.Stime.Nano()) / 1e3,
	}
}

// Heap returns the bytes of live heap objects.
func Heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
