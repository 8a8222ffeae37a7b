// Package workload is the callers of the simulation and of the torture test. They use Lockers at random, record their
// leases, and check what each call promises.
package workload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/history"
)

// Counts says how often each thing happened.
type Counts map[string]int

// Add adds other to c.
func (c Counts) Add(other Counts) {
	for what, n := range other {
		c[what] += n
	}
}

func (c Counts) String() string {
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s %d", what, c[what]))
	}
	return strings.Join(parts, ", ")
}

// Process is a Locker and its callers.
type Process struct {
	Name   string
	Locker *quorlock.Locker
	TTL    time.Duration // of the Locker, if it is not the Workload's
}

// Workload is what all callers of a run share.
type Workload struct {
	Processes  []*Process // those to which a detached lease can go
	Names      []string
	Slots      int           // of the one semaphore
	TTL        time.Duration // of the Lockers, and the scale of the callers' pauses
	LongestTTL time.Duration // that Extend and MinHold may ask for
	Start      time.Time
	FakeClock  bool // no time passes while a goroutine runs, so a caller can tell when its lease was acquired
	// OnHold, if set, hears of each lease. What it returns is called when the caller stops relying on that, with the time
	// until which MinHold must still keep the lock.
	OnHold func(Hold) (over func(kept time.Time))

	log      history.Log
	mu       sync.Mutex
	counts   Counts
	failures []error
}

func (w *Workload) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts == nil {
		w.counts = Counts{}
	}
	w.counts[what]++
}

func (w *Workload) failf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, fmt.Errorf("at %v: %w", time.Since(w.Start), fmt.Errorf(format, args...)))
}

// Counts returns what the callers have done so far.
func (w *Workload) Counts() Counts {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.counts)
}

// Check returns the broken promises so far.
func (w *Workload) Check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.log.Check(), errors.Join(w.failures...))
}
