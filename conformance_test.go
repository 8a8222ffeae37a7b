//go:build unix

package quorlock_test

import (
	"fmt"
	"os"
	"path"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// contract has a method for each promise that holds on every deployment.
type contract struct{ *env }

// underFaults has a method for each promise that is checked by breaking a process's links, which a cluster lacks.
type underFaults struct{ *env }

func TestConformance(t *testing.T) {
	kinds := map[string]func(testing.TB, int) *rig.Fleet{
		"miniredis": rig.Embedded,
		"real":      func(t testing.TB, n int) *rig.Fleet { return rig.Real(t, n) },
	}
	for kind, start := range kinds {
		for _, size := range []struct{ nodes, down int }{{1, 0}, {3, 0}, {5, 0}, {5, 2}} {
			t.Run(fmt.Sprintf("%s-%d-of-%d", kind, size.nodes-size.down, size.nodes), func(t *testing.T) {
				t.Parallel()
				deploy := func(t *testing.T) *env {
					if kind == "miniredis" {
						occupy(t, embeddedRoom)
					}
					return newEnv(t, start(t, size.nodes).Down(size.down))
				}
				runAll(t, func(t *testing.T) contract { return contract{deploy(t)} })
				runAll(t, func(t *testing.T) underFaults { return underFaults{deploy(t)} })
			})
		}
	}
	t.Run("twemproxy", func(t *testing.T) {
		if os.Getenv("QUORLOCK_TEST_TWEMPROXY") == "" {
			t.Skip("it runs with QUORLOCK_TEST_TWEMPROXY set")
		}
		t.Parallel()
		deploy := func(t *testing.T) *env {
			if lacking, found := beyondTwemproxy[path.Base(t.Name())]; found {
				t.Skip("twemproxy has no", lacking)
			}
			return newEnv(t, rig.BehindTwemproxy(t))
		}
		runAll(t, func(t *testing.T) contract { return contract{deploy(t)} })
		runAll(t, func(t *testing.T) underFaults { return underFaults{deploy(t)} })
	})
	t.Run("real-cluster", func(t *testing.T) {
		t.Parallel()
		cluster := rig.StartCluster(t, 3, false)
		var tests atomic.Int32
		runAll(t, func(t *testing.T) contract {
			e := newEnv(t, cluster.Fleet(t))
			e.prefix = fmt.Sprintf("test%d:", tests.Add(1))
			return contract{e}
		})
	})
}

// beyondTwemproxy has the tests that need something that twemproxy lacks.
var beyondTwemproxy = map[string]string{
	"ADeadWaiterIsSkipped":                                 "SUBSCRIBE",
	"ASlotsReleaseWakesAWaiterInAnotherProcess":            "SUBSCRIBE",
	"AWaitingWriterBlocksNewReadersButNotNestedOnes":       "SUBSCRIBE",
	"CancelledWaitersLeaveNothingBehind":                   "SUBSCRIBE",
	"ForceUnlockWakesTheNextWaiter":                        "SUBSCRIBE",
	"WaitersAreServedInOrderOfArrivalAndWokenByTheRelease": "SUBSCRIBE",
	"ListHasOurLocksOnceEachAndNothingElse":                "SCAN",
	"ListTakesItsPrefixAsText":                             "SCAN",
	"ScriptFlushIsSurvived":                                "SCRIPT",
	"CloseEndsWaitsAndLeasesButKeepsKeys":                  "HELLO, which the application's own commands send",
	"AnyBytesMakeAName":                                    "room for a key of 16 KiB",
}

// Tests that wait for a lease's TTL fail if the others take all the CPU. So few of the costly ones run at once: those on
// miniredis, which makes a Lua interpreter for every script, and those with many busy callers.
var (
	embeddedRoom = make(chan struct{}, 4)
	busyRoom     = make(chan struct{}, 1)
)

func occupy(t *testing.T, room chan struct{}) {
	room <- struct{}{}
	t.Cleanup(func() { <-room })
}

// runAll runs the methods that S declares itself, each on a deployment of its own.
func runAll[S contract | underFaults](t *testing.T, deploy func(*testing.T) S) {
	for method := range reflect.TypeFor[S]().Methods() {
		if _, inherited := reflect.TypeFor[*env]().MethodByName(method.Name); !inherited {
			t.Run(method.Name, func(t *testing.T) {
				t.Parallel()
				method.Func.Call([]reflect.Value{reflect.ValueOf(deploy(t))})
			})
		}
	}
}
