package sim_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/history"
	"github.com/quorlock/quorlock/internal/testkit/sim"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// defaultSchedules is the number of schedules unless QUORLOCK_SIM_SCHEDULES sets it. They have the seeds from 1 up, or all the
// seed in QUORLOCK_SIM_SEED.
const defaultSchedules = 300

func setting(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	require.NoError(t, err, name)
	return n
}

func TestSimulationIsSafeAndLive(t *testing.T) {
	schedules, replay := setting(t, "QUORLOCK_SIM_SCHEDULES", defaultSchedules), setting(t, "QUORLOCK_SIM_SEED", 0)
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the Lua makes much garbage on a small heap
	var mu sync.Mutex
	sizes, traits, calls, faults := workload.Counts{}, workload.Counts{}, workload.Counts{}, workload.Counts{}
	shards := uint64(runtime.GOMAXPROCS(0))
	passed := t.Run("shard", func(all *testing.T) {
		for shard := range shards {
			all.Run(fmt.Sprint(shard), func(t *testing.T) {
				t.Parallel()
				simulator := sim.New(true)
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
					traits.Add(report.Traits)
					calls.Add(report.Calls)
					faults.Add(report.Faults)
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("schedules: %v\ndeployments: %v\ncalls: %v\nfaults: %v", sizes, traits, calls, faults)
	if !passed || replay != 0 || schedules < defaultSchedules {
		return
	}
	assert.Greater(t, calls["grants"], 4*int(schedules))
	assert.Len(t, sizes, 5)
	for _, trait := range []string{
		"single", "redlock", "replicas", "volatile eviction", "proxied", "INFO not in scripts", "INFO forbidden",
		"short keys", "equal long keys", "mixed keys", "mixed keys that are renewed",
	} {
		assert.Positive(t, traits[trait], trait)
	}
	for _, call := range []string{
		"writes", "reads", "multi-locks", "failed tries", "cancelled waits", "fences", "extensions", "resumptions",
		"lost leases", "local handovers", "kept locks", "forced unlocks", "simultaneous resumptions", "nodes copied",
		"leases that had to last", "subscriptions replaced", "slots", "any-of locks", "aborts",
		"shared read entries", "fences drawn with the lock", "fair semaphores", "slots that came back",
	} {
		assert.Positive(t, calls[call], call)
	}
	for _, fault := range []string{
		"pipelines lost", "pipelines delayed", "pipelines repeated", "replies lost", "replies delayed", "messages lost",
		"messages delayed", "messages repeated", "connections reset", "links cut", "links stalled", "freezes", "outages",
		"flushes", "empty restarts", "restarts from a snapshot", "crashes", "closes", "echoes",
		"half-open connections", "silent subscriptions", "slow answers", "slow handshakes", "moved addresses",
		"failovers after a crash", "failovers with two masters", "lagging replicas", "replicas that leave",
		"replacements by a replica", "evictions", "clocks set forward", "clocks set back", "new processes",
		"rolling restarts", "blackouts", "gentle faults",
	} {
		assert.Positive(t, faults[fault], fault)
	}
}

func TestSimulationFindsTwoHoldersWithoutTheGuard(t *testing.T) {
	simulator := sim.New(false)
	wanted := map[string]bool{"single": true, "redlock": true}
	for seed := uint64(1); seed <= 5000 && len(wanted) > 0; seed++ {
		report := simulator.Run(t, seed)
		if !errors.Is(report.Err, history.ErrOverlap) {
			continue
		}
		losses := 0
		for _, loss := range []string{
			"flushes", "empty restarts", "restarts from a snapshot", "replacements by a replica",
			"moved addresses", "failovers after a crash", "failovers with two masters",
		} {
			losses += report.Faults[loss]
		}
		assert.Positive(t, losses, "seed %d: only a loss of data may defeat a lock without the guard", seed)
		for backend := range wanted {
			if report.Traits[backend] > 0 {
				t.Logf("%s, seed %d: %v", backend, seed, report.Err)
				delete(wanted, backend)
			}
		}
	}
	assert.Empty(t, wanted, "no schedule had two holders")
}
