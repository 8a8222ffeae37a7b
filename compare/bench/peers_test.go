//go:build unix

package bench_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"

	"github.com/quorlock/quorlock/compare/bench"
)

// The comparison with other libraries. `make bench` runs it; docs/benchmarks.md has the method and the results.

const retry = 5 * time.Millisecond

var (
	goRedis   = bench.OnGoRedis(bench.Plain)
	failFast  = redsync.WithFailFast(true)
	plain     = bench.Over(bench.Plain)
	pipelined = bench.Over(bench.Pipelined(bench.Plain))

	// The report tells the clients apart by the word "rueidis" in a name.
	ours          = bench.Quorlock("quorlock", goRedis)
	oursOnRueidis = bench.Quorlock("quorlock+rueidis", bench.OnRueidis)

	redsyncPlain             = bench.Redsync("redsync", plain)
	redsyncFailFast          = bench.Redsync("redsync+failfast", plain, failFast)
	redsyncPipelined         = bench.Redsync("redsync+autopipeline", pipelined)
	redsyncPipelinedFailFast = bench.Redsync("redsync+autopipeline+failfast", pipelined, failFast)
	redsyncRueidis           = bench.Redsync("redsync+rueidis", bench.Rueidis)
	redsyncRueidisFailFast   = bench.Redsync("redsync+rueidis+failfast", bench.Rueidis, failFast)
)

// withOneCaller returns the set-ups for processes of one caller, where AutoPipeline has nothing to merge and only costs.
func withOneCaller(c bench.Case) []bench.Contender {
	all := []bench.Contender{ours, oursOnRueidis, redsyncPlain, redsyncRueidis, bench.Floor()}
	if c.Nodes == 1 {
		return append(all, bench.Redislock("redislock", bench.Plain, retry), bench.Rueidislock())
	}
	return append(all, redsyncFailFast, redsyncRueidisFailFast)
}

// withManyCallers returns the set-ups that share round trips between callers, which are several times faster than the rest.
func withManyCallers(c bench.Case) []bench.Contender {
	switch {
	case c.Cluster:
		sharded := bench.Pipelined(bench.Sharded)
		return []bench.Contender{
			bench.Quorlock("quorlock", bench.OnGoRedis(bench.Sharded)), bench.Redsync("redsync+autopipeline", bench.Over(sharded)),
			redsyncRueidis, bench.Redislock("redislock+autopipeline", sharded, retry), bench.Rueidislock(),
		}
	case c.Nodes == 1:
		redislock := bench.Redislock("redislock+autopipeline", bench.Pipelined(bench.Plain), retry)
		return []bench.Contender{ours, redsyncPipelined, redsyncRueidis, redislock, bench.Rueidislock()}
	}
	return []bench.Contender{ours, redsyncPipelined, redsyncPipelinedFailFast, redsyncRueidis, redsyncRueidisFailFast}
}

func compare(b *testing.B, contenders func(bench.Case) []bench.Contender, cases ...bench.Case) {
	for _, c := range cases {
		name := fmt.Sprintf("nodes=%d,callers=%d", c.Nodes, c.Callers)
		switch {
		case c.Processes > 0:
			name = fmt.Sprintf("nodes=%d,callers=%dx%d", c.Nodes, c.Processes, c.Callers)
		case c.Cluster:
			name += ",cluster"
		case c.Evicting:
			name += ",volatile-lru"
		case c.Prefix != "":
			name += fmt.Sprintf(",name=%dB", len(c.Prefix))
		}
		b.Run(name, func(b *testing.B) { bench.Compare(b, c, contenders(c)...) })
	}
}

func just(contenders ...bench.Contender) func(bench.Case) []bench.Contender {
	return func(bench.Case) []bench.Contender { return slices.Clone(contenders) }
}

func BenchmarkFleet(b *testing.B) {
	compare(b, withOneCaller, bench.Case{Nodes: 1, Processes: 24, Callers: 1}, bench.Case{Nodes: 5, Processes: 24, Callers: 1})
}

func BenchmarkLone(b *testing.B) {
	compare(b, withOneCaller, bench.Case{Nodes: 1, Callers: 1}, bench.Case{Nodes: 5, Callers: 1})
}

func BenchmarkLoad(b *testing.B) {
	compare(b, func(c bench.Case) []bench.Contender { return append(withManyCallers(c), oursOnRueidis) },
		bench.Case{Nodes: 1, Callers: 256}, bench.Case{Nodes: 5, Callers: 256},
		bench.Case{Nodes: 1, Callers: 256, Evicting: true}, bench.Case{Nodes: 3, Callers: 256, Cluster: true})
}

func BenchmarkShared(b *testing.B) {
	compare(b, just(bench.Readers("quorlock", goRedis), bench.Quorlock("writers", goRedis)), bench.Case{Nodes: 1, Callers: 256})
}

func BenchmarkFence(b *testing.B) {
	far := func(nodes, callers int) bench.Case {
		return bench.Case{Nodes: nodes, Callers: callers, Delay: time.Millisecond}
	}
	compare(b, just(bench.Fenced("quorlock", goRedis), bench.Quorlock("unfenced", goRedis)), far(1, 1), far(5, 1), far(1, 64), far(5, 64))
}

func BenchmarkLatency(b *testing.B) {
	compare(b, withManyCallers,
		bench.Case{Nodes: 1, Callers: 64, Delay: time.Millisecond}, bench.Case{Nodes: 5, Callers: 64, Delay: time.Millisecond})
}

// Without fail-fast, every call of redsync waits for the frozen nodes.
func BenchmarkFrozen(b *testing.B) {
	compare(b, just(ours, redsyncPipelinedFailFast, redsyncRueidisFailFast), bench.Case{Nodes: 5, Callers: 64, Frozen: 2})
}

func BenchmarkContended(b *testing.B) {
	contended := func(nodes, processes, callers int) bench.Case {
		return bench.Case{Nodes: nodes, Processes: processes, Callers: callers, Contended: true, Delay: time.Millisecond}
	}
	compare(b, just(ours, redsyncPlain, bench.Redislock("redislock+5ms", bench.Plain, retry), bench.Rueidislock()), contended(1, 8, 8))
	compare(b, just(ours, redsyncPlain, redsyncFailFast), contended(5, 8, 8), contended(5, 16, 1))
}

func BenchmarkSizes(b *testing.B) {
	compare(b, withManyCallers,
		bench.Case{Nodes: 1, Callers: 16}, bench.Case{Nodes: 5, Callers: 16},
		bench.Case{Nodes: 1, Callers: 4096}, bench.Case{Nodes: 5, Callers: 4096},
		bench.Case{Nodes: 3, Callers: 256}, bench.Case{Nodes: 7, Callers: 256},
		bench.Case{Nodes: 1, Callers: 256, Prefix: strings.Repeat("n", 1024)},
	)
}
