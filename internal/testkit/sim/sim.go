// Package sim runs real Lockers and their real Lua against simulated servers and links, on a fake clock. To a Locker it
// is one more driver.
//
// A seed decides a schedule: the deployment, what each caller does, and every fault. It does not decide the library's
// own jitter and tokens, or the order of goroutines within one instant, so a replay may need several runs.
//
// The faults stay within docs/guarantees.md. Each place where one is held back says which limit it respects.
package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// Simulator runs one schedule at a time.
type Simulator struct {
	guard bool
	lua   *interpreter
}

// New returns a Simulator whose Lockers have the restart guard on or off.
func New(guard bool) *Simulator { return &Simulator{guard: guard, lua: newInterpreter()} }

// Report is what came of a schedule.
type Report struct {
	Err                   error // the broken promises
	Nodes                 int
	Traits, Calls, Faults workload.Counts
	Story                 func() string // every command, fault and lease
}

// Run runs the schedule of seed.
func (sim *Simulator) Run(t *testing.T, seed uint64) (report Report) {
	defer func() {
		// This is how synctest reports goroutines that never end.
		if cause := recover(); cause != nil {
			report.Err = errors.Join(report.Err, fmt.Errorf("%v", cause))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		w := newWorld(chooseDeployment(d.fork(), sim.guard), sim.lua, d.fork())
		report = Report{Nodes: len(w.nodes), Traits: w.traits(), Calls: workload.Counts{}, Faults: w.faults, Story: w.story}
		s := newSchedule(w, d)
		s.run()
		w.do(func() {
			report.Calls.Add(w.seen)
			report.Err = errors.Join(s.load.Check(), w.failure)
		})
		report.Calls.Add(s.load.Counts())
	})
	return report
}
