package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/testkit/workload"
	"github.com/quorlock/quorlock/internal/vote"
)

// dice is one stream of a schedule's choices. Each link and caller has its own, so that the order in which goroutines
// happen to run does not change who draws what.
type dice struct{ *rand.Rand }

func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

// skewed is upTo, with short times more likely than long ones.
func (d dice) skewed(limit time.Duration) time.Duration { return d.upTo(limit >> d.IntN(7)) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// process is a Locker on a host of its own.
type process struct {
	workload.Process
	links   []*link
	crashed bool
	stopped bool      // it has crashed or closed
	letGo   time.Time // when one of its callers last did
}

type event struct {
	at  time.Time
	run func()
}

type entry struct {
	at   time.Duration
	what fmt.Stringer
}

type remark string

func (r remark) String() string { return string(r) }

// world is everything outside the Lockers: servers, links and the faults that strike them.
type world struct {
	start      time.Time
	quarantine time.Duration // 0 with the guard off
	lua        *interpreter
	servers    []*server
	processes  []*process
	changed    chan struct{}  // there is a new first event
	closing    sync.WaitGroup // Lockers that a fault closes

	mu sync.Mutex // guards the fields below, and those of servers, links and processes
	weather
	dice    dice
	stormy  bool
	events  []event // in order of time
	owners  map[string]*process
	holds   []*hold
	faults  workload.Counts
	trace   []entry
	failure error // the first; later ones tend to follow from it
	passed  int   // leases that began without a round trip
}

// hold is a lease that a caller relies on.
type hold struct {
	workload.Hold
	process *process
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// after schedules run, which gets mu. It needs mu.
func (w *world) after(d time.Duration, run func()) {
	at := time.Now().Add(d)
	i := sort.Search(len(w.events), func(i int) bool { return w.events[i].at.After(at) })
	if w.events = slices.Insert(w.events, i, event{at, run}); i == 0 {
		offer(w.changed, struct{}{})
	}
}

// turn runs the events as they fall due, until stop is closed.
func (w *world) turn(stop <-chan struct{}) {
	timer := time.NewTimer(0)
	for {
		select {
		case <-stop:
			return
		case <-w.changed:
		case <-timer.C:
		}
		w.do(func() {
			for len(w.events) > 0 && !w.events[0].at.After(time.Now()) {
				run := w.events[0].run
				w.events = slices.Delete(w.events, 0, 1)
				run()
			}
			if len(w.events) > 0 {
				timer.Reset(time.Until(w.events[0].at))
			}
		})
	}
}

func (w *world) note(what fmt.Stringer) { w.trace = append(w.trace, entry{time.Since(w.start), what}) }

func (w *world) notef(format string, args ...any) { w.note(remark(fmt.Sprintf(format, args...))) }

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.notef("FAILURE")
		w.failure = fmt.Errorf("at %v: %s", time.Since(w.start), fmt.Sprintf(format, args...))
	}
}

// onHold implements Workload.OnHold.
func (w *world) onHold(held workload.Hold) (over func()) {
	h := &hold{held, w.processes[slices.IndexFunc(w.processes, func(p *process) bool { return &p.Process == held.Process })]}
	w.do(func() {
		w.notef("%s holds %v (shared: %v) until %v", h.process.Name, h.Names, h.Shared, h.Until().Sub(w.start))
		w.holds = append(w.holds, h)
		if time.Now().Equal(h.process.letGo) {
			w.passed++
		}
		w.audit()
		w.ambush(h)
	})
	return func() {
		w.do(func() {
			w.notef("%s lets go of %v", h.process.Name, h.Names)
			w.holds = slices.DeleteFunc(w.holds, func(other *hold) bool { return other == h })
			h.process.letGo = time.Now()
			w.haunt(h.process)
		})
	}
}

// audit checks that so many nodes back each lease, for all of its validity, that the rest are no majority. This finds a
// hole even if no rival happens to step through it.
func (w *world) audit() {
	if w.quarantine == 0 && len(w.servers) > 1 {
		return // plain Redlock makes no such promise
	}
	for _, h := range w.holds {
		until := h.Until()
		for _, name := range h.Names {
			behind := 0
			for _, s := range w.servers {
				if s.backs(name, h.process, until) {
					behind++
				}
			}
			if len(w.servers)-behind >= vote.Majority(len(w.servers)) && time.Now().Before(until) {
				w.failf("%s relies on %s until %v, with only %d nodes behind it", h.process.Name, name, until.Sub(w.start), behind)
			}
		}
	}
}

// checkEmpty fails if a server has a lock, a queue or a spent token.
func (w *world) checkEmpty(when string) {
	for _, s := range w.servers {
		s.now = s.clock(time.Now()).UnixMilli()
		for key := range s.items {
			if it, ok := s.get(key); ok && key != markerKey && key != counterKey {
				w.failf("%s, %s still has %s: %v", when, s.name, key, it)
			}
		}
	}
}

func (w *world) story() string {
	var text strings.Builder
	for _, e := range w.trace {
		fmt.Fprintf(&text, "%14v %v\n", e.at, e.what)
	}
	return text.String()
}
