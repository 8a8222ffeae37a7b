package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTablesCompareWithTheBestPeerAndTakeMedians(t *testing.T) {
	groups := parse(`goos: linux
BenchmarkLoad/nodes=1/quorlock-2   1000000000   90123 locks/s   2.000 p99-ms
BenchmarkLoad/nodes=1/slow-2       1000000000   10000 locks/s   3.000 p99-ms
BenchmarkLoad/nodes=1/fast-2       1000000000   45000 locks/s   8.000 p99-ms
BenchmarkLoad/nodes=1/floor:x-2    1000000000   99000 locks/s   1.000 p99-ms
BenchmarkCalls/nodes=1/nested_Do-2   100   9000 ns/op
BenchmarkCalls/nodes=1/nested_Do-2   100   1000 ns/op
BenchmarkCalls/nodes=1/nested_Do-2   100   1500 ns/op
`)
	assert.Contains(t, table(groups["Load"]), "| nodes=1 | quorlock | 90100 **(2.00x)** | 2 **(1.50x)** |\n|  | slow | 10000 | 3 |")
	assert.Contains(t, table(groups["Load"]), "| floor:x | 99000 (2.20x) | 1 |")
	assert.Contains(t, table(groups["Calls"]), "| nested Do | 1.5 |")
}
