package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTablesCompareWithTheFastestPeerAndTakeMedians(t *testing.T) {
	groups := parse(`goos: linux
BenchmarkLoad/nodes=1/quorlock-2   1000000000   90123 locks/s   2.000 p99-ms   3 redis-µs
BenchmarkLoad/nodes=1/slow-2       1000000000   10000 locks/s   3.000 p99-ms   4 redis-µs
BenchmarkLoad/nodes=1/rueidis-2    1000000000   45000 locks/s   8.000 p99-ms   5 redis-µs
BenchmarkLoad/nodes=1/floor-2      1000000000   99000 locks/s   1.000 p99-ms   6 redis-µs
BenchmarkCalls/nodes=1/nested_Do-2   100   9000 ns/op
BenchmarkCalls/nodes=1/nested_Do-2   100   1000 ns/op
BenchmarkCalls/nodes=1/nested_Do-2   100   1500 ns/op
`)
	assert.Contains(t, table(groups["Load"]), "| nodes=1 | go-redis | rueidis | 90100 / 45000 | **2.00x** | 2 / 8 | 3 / 5 |\n")
	assert.Contains(t, table(groups["Calls"]), "| nested Do | 1.5 |")
}

func TestAFleetIsComparedOnTheSameClientAndWithAnyPeer(t *testing.T) {
	text := table(parse(`
BenchmarkFleet/nodes=1/quorlock-2          1   100 locks/s   1 errors
BenchmarkFleet/nodes=1/quorlock+rueidis-2  1   300 locks/s
BenchmarkFleet/nodes=1/redsync-2           1    50 locks/s
BenchmarkFleet/nodes=1/rueidislock-2       1   200 locks/s
BenchmarkFleet/nodes=1/floor-2             1   150 locks/s
`)["Fleet"])
	assert.Contains(t, text, "| go-redis | redsync | 100 / 50 | **2.00x** | 0.50x | 3.00x |")
	assert.Contains(t, text, "| rueidis | rueidislock | 300 / 200 | **1.50x** | 1.50x |  |")
	assert.Contains(t, text, "| errors |")
}

func TestResultsOfOtherBenchmarksAreKept(t *testing.T) {
	const kept, old, fresh = "BenchmarkA/x/y-2 1 1 lost\n", "BenchmarkB/x/gone-2 1 2 lost\n", "BenchmarkB/x/y-2 1 3 lost\n"
	assert.Equal(t, kept+fresh, merge(kept+old, parse(fresh)))
}
