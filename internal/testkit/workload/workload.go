// Package workload is the callers of the simulation and of the torture test. They use Lockers at random, record their
// leases, and check what each call promises.
package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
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

// Mix has the probability of each choice that a caller makes. The zero Mix waits for one name, and holds it briefly.
type Mix struct {
	Read, Multi           float64 // what it locks
	Try, Cancel           float64 // how it waits
	Terms                 float64 // it has a fixed lease, a MinHold or a MaxHold
	Long                  float64 // it holds for up to one and a half TTLs
	Fence, Extend, Detach float64 // what it does meanwhile
}

// Process is a Locker and its callers.
type Process struct {
	Name   string
	Locker *quorlock.Locker
}

// Hold is a lease that a caller relies on.
type Hold struct {
	*quorlock.Lease
	Process *Process
	Names   []string
	Shared  bool
}

// Workload is what all callers of a run share.
type Workload struct {
	Processes  []*Process
	Names      []string
	TTL        time.Duration // of the Lockers
	LongestTTL time.Duration // that Extend may ask for
	Start      time.Time
	// OnHold, if set, hears of each lease. What it returns is called when the caller stops relying on that.
	OnHold func(Hold) (over func())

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

// Caller is one goroutine of a process.
type Caller struct {
	*Workload
	Process *Process
	Mix     Mix
	Rand    *rand.Rand
}

func (c *Caller) chance(p float64) bool { return c.Rand.Float64() < p }

func (c *Caller) upTo(d time.Duration) time.Duration {
	return 1 + time.Duration(c.Rand.Int64N(int64(d)))
}

// Turn locks something, works and lets go. It returns an error if ctx ended a wait that had no limit of its own.
func (c *Caller) Turn(ctx context.Context) error {
	h := Hold{Process: c.Process, Names: []string{c.Names[c.Rand.IntN(len(c.Names))]}}
	opts := c.terms()
	rw := c.Process.Locker.RWMutex(h.Names[0], opts...)
	m, kind := quorlock.Mutex(rw), "writes"
	switch {
	case c.chance(c.Mix.Read):
		m, kind, h.Shared = rw.RLocker(), "reads", true
	case c.chance(c.Mix.Multi) && len(c.Names) > 1:
		h.Names = slices.Clone(c.Names)
		c.Rand.Shuffle(len(h.Names), func(i, j int) { h.Names[i], h.Names[j] = h.Names[j], h.Names[i] })
		m, kind = c.Process.Locker.MultiMutex(h.Names, opts...), "multi-locks"
	}

	var err error
	switch {
	case c.chance(c.Mix.Try):
		if h.Lease, err = m.TryLock(ctx); c.gaveUp(err) {
			c.count("failed tries")
		}
	case c.chance(c.Mix.Cancel):
		limited, cancel := context.WithTimeout(ctx, c.upTo(c.upTo(c.TTL)))
		defer cancel()
		if h.Lease, err = m.Lock(limited); c.gaveUp(err) {
			c.count("cancelled waits")
		}
	default:
		if h.Lease, err = m.Lock(ctx); c.gaveUp(err) {
			if ctx.Err() == nil {
				c.failf("%s: Lock gave up unasked: %w", c.Process.Name, err)
			}
			return err
		}
	}
	if h.Lease != nil {
		c.count(kind)
		c.use(ctx, h)
	}
	return nil
}

func (c *Caller) terms() []quorlock.Option {
	if !c.chance(c.Mix.Terms) {
		return nil
	}
	choices := []quorlock.Option{
		quorlock.WithWatchdog(false), quorlock.WithMinHold(c.upTo(c.LongestTTL)), quorlock.WithMaxHold(c.TTL/10 + c.upTo(c.TTL)),
	}
	return []quorlock.Option{choices[c.Rand.IntN(len(choices))]}
}

// gaveUp reports whether a call to an open Locker failed, and checks that it gave exactly one reason.
func (c *Caller) gaveUp(err error) bool {
	if err == nil || errors.Is(err, quorlock.ErrClosed) {
		return false
	}
	if errors.Is(err, quorlock.ErrLocked) == errors.Is(err, quorlock.ErrUnavailable) {
		c.failf("%s: not exactly one of ErrLocked and ErrUnavailable: %w", c.Process.Name, err)
	}
	return true
}
