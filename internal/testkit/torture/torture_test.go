//go:build unix

package torture

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/history"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

func TestMain(m *testing.M) {
	rig.Widen()
	m.Run()
}

// scenario is a deployment, and the faults that the guarantee covers on it.
type scenario struct {
	deployment
	force float64
	round func(*torture)
}

var scenarios = map[string]scenario{
	"redlock": {deployment{nodes: 5, evicts: true}, 0.005, func(x *torture) {
		x.ambush(x.loseData)
		x.storm(x.loseData, x.loseData, x.snapshot, x.evict)
	}},
	// Against a caller with a shorter TTL, a long lease needs the nodes that know it within reach after a loss.
	"redlock with long keys": {deployment{nodes: 3, longKeys: true}, 0, func(x *torture) {
		x.storm(x.snapshot)
		x.rollingLoss()
	}},
	// Fences need clocks that agree once a counter is lost, so no data is.
	"redlock with clock jumps": {deployment{nodes: 3, clocks: true}, 0, func(x *torture) {
		x.ambush(x.jumpClock)
		x.storm()
	}},
	"single": {deployment{nodes: 1}, 0.005, func(x *torture) {
		x.storm(x.loseData, x.loseData, x.snapshot)
	}},
	"single with clock jumps": {deployment{nodes: 1, clocks: true}, 0, func(x *torture) {
		x.storm(x.jumpClock)
	}},
	"single with replicas": {deployment{nodes: 1, replicas: 2}, 0.005, func(x *torture) {
		x.storm(x.loseData, x.freezeReplica)
		x.failOver()
	}},
	// A restart would lose the long keys that nobody renews.
	"single with long keys": {deployment{nodes: 1, replicas: 2, longKeys: true, evicts: true}, 0, func(x *torture) {
		x.storm(x.evict, x.freezeReplica)
		x.failOver()
	}},
}

func TestTortureLeavesOneHolder(t *testing.T) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newTorture(t, s.deployment, quarantine)
			mix := workload.Mix{
				Read: 0.3, Multi: 0.15, Slot: 0.2, Any: 0.1, Try: 0.15, Cancel: 0.15, Fixed: 0.007, MinHold: 0.007, MaxHold: 0.007,
				Long: 0.015, Fence: 0.5, Extend: 0.1, Detach: 0.01, Abort: 0.2, Force: s.force,
			}
			if s.longKeys {
				mix.MinHold = 0.1
			}
			stop := x.startCallers(mix)
			repeat(t, func() {
				x.awaitGrants()
				s.round(x)
				require.NoError(t, x.load.Check())
			})
			rig.Eventually(t, "every kind of grant", func() bool {
				calls := x.load.Counts()
				return min(calls["writes"], calls["reads"], calls["multi-locks"], calls["slots"], calls["fences"], calls["extensions"]) > 0
			})
			stop()

			t.Logf("calls: %v\nfaults: %v", x.load.Counts(), x.faults)
			require.NoError(t, x.load.Check())
			assert.Positive(t, x.losses)
			rig.Eventually(t, "no key to be left", func() bool {
				// Records that have ended stay until new ones are written.
				return !slices.ContainsFunc(rig.FleetOf(t, x.masters...).Keys(""), func(key string) bool { return key != "__quorlock__:records" })
			})
		})
	}
}

func TestTortureFindsTwoHoldersWithoutTheGuard(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string]int{"redlock": 5, "single": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newTorture(t, deployment{nodes: nodes}, 0)
			x.startCallers(workload.Mix{Long: 1, Try: 0.5})
			for end := time.Now().Add(3 * rig.Patience); !errors.Is(x.load.Check(), history.ErrOverlap); {
				require.True(t, time.Now().Before(end), "no two holders after %v", x.faults)
				x.ambush(x.loseData)
			}
			t.Logf("after %v: %v", x.faults, x.load.Check())
		})
	}
}
