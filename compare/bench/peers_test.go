//go:build unix

package bench_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/quorlock/quorlock/compare/bench"
)

// The comparison with other libraries. `make bench` runs it; docs/benchmarks.md has the method and the results.

const retry = 5 * time.Millisecond

var (
	ours      = bench.Quorlock("quorlock", bench.Plain)
	failFast  = redsync.WithFailFast(true)
	plain     = bench.Over(bench.Plain)
	pipelined = bench.Over(bench.Pipelined(bench.Plain))
)

func contenders(c bench.Case) []bench.Contender {
	if c.Cluster {
		return []bench.Contender{
			bench.Quorlock("quorlock", bench.Sharded),
			bench.Redsync("redsync", bench.Over(bench.Sharded)),
			bench.Redsync("redsync+autopipeline", bench.Over(bench.Pipelined(bench.Sharded))),
			bench.Redislock("redislock+autopipeline", bench.Pipelined(bench.Sharded), retry),
		}
	}
	all := []bench.Contender{ours, bench.Redsync("redsync", plain), bench.Redsync("redsync+failfast", plain, failFast)}
	switch {
	case c.Contended:
		all = append(all, bench.Redsync("redsync+5ms", plain, redsync.WithRetryDelay(retry)))
	case c.Frozen > 0:
		// Without fail-fast every call waits for the frozen nodes, which one set-up is enough to show.
	default:
		all = append(all, bench.Redsync("redsync+autopipeline", pipelined), bench.Redsync("redsync+rueidis", bench.Rueidis))
	}
	switch {
	case c.Nodes == 1 && c.Contended:
		all = append(all, bench.Redislock("redislock+5ms", bench.Plain, retry), bench.Rueidislock())
	case c.Nodes == 1:
		all = append(all, bench.Redislock("redislock", bench.Plain, retry),
			bench.Redislock("redislock+autopipeline", bench.Pipelined(bench.Plain), retry), bench.Rueidislock())
	case !c.Contended:
		all = append(all, bench.Redsync("redsync+autopipeline+failfast", pipelined, failFast),
			bench.Redsync("redsync+rueidis+failfast", bench.Rueidis, failFast))
	}
	return all
}

// floors returns the parts of quorlock's work that bound its rate in a case.
func floors(c bench.Case) []bench.Contender {
	switch {
	case c.Cancellable, c.Cluster, c.Delay > 0:
		return nil
	case c.Callers > 1:
		return nil
	case c.Nodes == 1:
		return []bench.Contender{bench.Bare("floor:go-redis", false)}
	}
	return []bench.Contender{bench.Bare("floor:go-redis", false), bench.Bare("floor:go-redis+marker", true)}
}

func compare(b *testing.B, cases ...bench.Case) {
	for _, c := range cases {
		name := fmt.Sprintf("nodes=%d,callers=%d", c.Nodes, c.Callers)
		switch {
		case c.Processes > 0:
			name = fmt.Sprintf("nodes=%d,callers=%dx%d", c.Nodes, c.Processes, c.Callers)
		case c.Cluster:
			name += ",cluster"
		case c.Cancellable:
			name += ",cancellable"
		case c.Prefix != "":
			name += fmt.Sprintf(",name=%dB", len(c.Prefix))
		}
		b.Run(name, func(b *testing.B) { bench.Compare(b, c, append(contenders(c), floors(c)...)...) })
	}
}

func BenchmarkLoad(b *testing.B) {
	compare(b, bench.Case{Nodes: 1, Callers: 256}, bench.Case{Nodes: 5, Callers: 256})
}

func BenchmarkLone(b *testing.B) {
	compare(b, bench.Case{Nodes: 1, Callers: 1}, bench.Case{Nodes: 1, Callers: 1, Cancellable: true}, bench.Case{Nodes: 5, Callers: 1})
}

func BenchmarkLatency(b *testing.B) {
	compare(b, bench.Case{Nodes: 1, Callers: 64, Delay: time.Millisecond}, bench.Case{Nodes: 5, Callers: 64, Delay: time.Millisecond})
}

func BenchmarkFrozen(b *testing.B) { compare(b, bench.Case{Nodes: 5, Callers: 64, Frozen: 2}) }

func BenchmarkContended(b *testing.B) {
	contended := func(nodes, processes, callers int) bench.Case {
		return bench.Case{Nodes: nodes, Processes: processes, Callers: callers, Contended: true, Delay: time.Millisecond}
	}
	compare(b, contended(1, 8, 8), contended(5, 8, 8), contended(5, 16, 1))
}

func BenchmarkSizes(b *testing.B) {
	compare(b,
		bench.Case{Nodes: 1, Callers: 16}, bench.Case{Nodes: 5, Callers: 16},
		bench.Case{Nodes: 1, Callers: 4096}, bench.Case{Nodes: 5, Callers: 4096},
		bench.Case{Nodes: 3, Callers: 256}, bench.Case{Nodes: 7, Callers: 256},
		bench.Case{Nodes: 1, Callers: 256, Prefix: strings.Repeat("n", 1024)},
		bench.Case{Nodes: 3, Callers: 256, Cluster: true},
	)
}
