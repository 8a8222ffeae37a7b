package redlock

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/node"
	leases "github.com/quorlock/quorlock/internal/testkit/history"
	"github.com/quorlock/quorlock/internal/testkit/sim"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// simDefault is the number of schedules unless QUORLOCK_SIM_SCHEDULES sets it. They have the seeds from 1 up, or all the
// seed in QUORLOCK_SIM_SEED.
const simDefault = 300

func simOpen(nodes []node.Transport, quarantine time.Duration, opts ...quorlock.Option) (*quorlock.Locker, error) {
	return newLocker(len(nodes), append(opts, WithQuarantine(quarantine)), func(cfg node.Config) (*node.Node, error) {
		return node.Over(nodes[cfg.Index], cfg), nil
	})
}

func simSetting(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	require.NoError(t, err, name)
	return n
}

func TestSimulationIsSafeAndLive(t *testing.T) {
	schedules, replay := simSetting(t, "QUORLOCK_SIM_SCHEDULES", simDefault), simSetting(t, "QUORLOCK_SIM_SEED", 0)
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the Lua makes much garbage on a small heap
	var mu sync.Mutex
	sizes, calls, faults := workload.Counts{}, workload.Counts{}, workload.Counts{}
	shards := uint64(runtime.GOMAXPROCS(0))
	passed := t.Run("shard", func(all *testing.T) {
		for shard := range shards {
			all.Run(fmt.Sprint(shard), func(t *testing.T) {
				t.Parallel()
				simulator := sim.New(simOpen, true)
				for n := shard + 1; n <= schedules && !all.Failed(); n += shards {
					seed := n
					if replay != 0 {
						seed = replay
					}
					report := simulator.Run(t, seed)
					if report.Err != nil {
						t.Fatalf("%s\nreplay with QUORLOCK_SIM_SEED=%d: %v", report.Story(), seed, report.Err)
					}
					mu.Lock()
					sizes[fmt.Sprintf("%d-node", report.Nodes)]++
					calls.Add(report.Calls)
					faults.Add(report.Faults)
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("schedules: %v\ncalls: %v\nfaults: %v", sizes, calls, faults)
	if !passed || replay != 0 || schedules < simDefault {
		return
	}
	assert.Greater(t, calls["grants"], 4*int(schedules))
	assert.Len(t, sizes, 5)
	for _, call := range []string{
		"writes", "reads", "multi-locks", "failed tries", "cancelled waits", "fences", "extensions", "resumptions",
		"lost leases", "local handovers",
	} {
		assert.Positive(t, calls[call], call)
	}
	for _, fault := range []string{
		"pipelines lost", "pipelines delayed", "pipelines repeated", "replies lost", "replies delayed", "messages lost",
		"messages delayed", "messages repeated", "connections reset", "links cut", "links stalled", "freezes", "outages",
		"flushes", "empty restarts", "restarts from a snapshot", "crashes", "closes", "echoes",
	} {
		assert.Positive(t, faults[fault], fault)
	}
}

func TestSimulationFindsTwoHoldersWithoutTheGuard(t *testing.T) {
	simulator := sim.New(simOpen, false)
	for seed := uint64(1); seed <= 5000; seed++ {
		report := simulator.Run(t, seed)
		if errors.Is(report.Err, leases.ErrOverlap) {
			t.Logf("seed %d: %v", seed, report.Err)
			losses := report.Faults["flushes"] + report.Faults["empty restarts"] + report.Faults["restarts from a snapshot"]
			assert.Positive(t, losses, "only a loss of data may defeat plain Redlock")
			return
		}
	}
	t.Fatal("no schedule had two holders")
}
