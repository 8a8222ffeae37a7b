package sim

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/testkit/workload"
)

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
	deployment
	start    time.Time
	lua      *interpreter
	nodes    []*node
	changed  chan struct{}  // there is a new first event
	upheaval chan struct{}  // a node has just lost data
	closing  sync.WaitGroup // Lockers that a fault closes

	mu sync.Mutex // guards the fields below, and those of nodes, servers, links and processes
	weather
	dice       dice
	storm      *storm   // nil between storms
	events     []event  // in order of time
	late       []func() // delivers each packet that a fault holds up, unless it has arrived
	blackedOut bool     // all nodes of a quorum have lost their data at once, since the last lull
	processes  []*process
	owners     map[string]*process
	holds      []*hold
	faults     workload.Counts
	seen       workload.Counts // what the Lockers did that their callers cannot tell
	trace      []entry
	failure    error // the first; later ones tend to follow from it
}

func newWorld(dep deployment, lua *interpreter, d dice) *world {
	w := &world{
		deployment: dep, start: time.Now(), lua: lua, dice: d,
		changed: make(chan struct{}, 1), upheaval: make(chan struct{}),
		owners: map[string]*process{}, faults: workload.Counts{}, seen: workload.Counts{},
	}
	w.notef("%+v", dep)
	for i := range dep.size {
		w.nodes = append(w.nodes, newNode(w, fmt.Sprint("n", i)))
	}
	return w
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
	w.events = slices.Insert(w.events, i, event{at, run})
	if i == 0 {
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

// fault counts a fault, and notes it.
func (w *world) fault(kind, victim string) {
	w.faults[kind]++
	w.notef("FAULT %s: %s", kind, victim)
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.notef("FAILURE")
		w.failure = fmt.Errorf("at %v: %s", time.Since(w.start), fmt.Sprintf(format, args...))
	}
}

func (w *world) story() string {
	var text strings.Builder
	for _, e := range w.trace {
		fmt.Fprintf(&text, "%14v %v\n", e.at, e.what)
	}
	return text.String()
}

// offer sends v if there is room.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}
