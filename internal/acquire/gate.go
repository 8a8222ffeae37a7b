package acquire

import (
	"container/list"
	"errors"
	"sync"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/vote"
)

// errBacklog is the reason of a call that gives up at the gate.
var errBacklog = &errs.Unavailable{Text: "overloaded: still waiting behind the Locker's other calls"}

// gate bounds the attempts that are undecided, and lets the others in by order of arrival. So a burst of callers waits
// here, where no clock runs, and the links stay short enough for renewals and releases.
//
// It stands open while the nodes are unavailable, or each caller would wait for all timeouts before its own.
type gate struct {
	size int

	mu      sync.Mutex
	inside  int
	open    bool      // the latest attempt was Unavailable
	waiting list.List // of *arrival
}

type arrival struct {
	attempts int
	admitted chan struct{}
}

// passGate returns nil when the call may send so many attempts, after which it must call gate.leave.
func (c *call) passGate(name string, reason error, attempts int) error {
	place := c.gate.enter(attempts)
	if place == nil {
		return nil
	}
	if errors.Is(reason, errs.ErrNoAnswer) {
		reason = errBacklog
	}
	c.block(name, true)
	err := c.wait(c.ctx, reason, place.Value.(*arrival).admitted, nil)
	c.gate.stopWaiting(place, err == nil)
	return err
}

// enter returns nil if the attempts are inside, and otherwise their place among those that wait.
func (g *gate) enter(attempts int) *list.Element {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open || g.inside < g.size && g.waiting.Len() == 0 {
		g.inside += attempts
		return nil
	}
	return g.waiting.PushBack(&arrival{attempts: attempts, admitted: make(chan struct{})})
}

// stopWaiting ends a wait. A caller that does not go on gives back the room that it may have been given meanwhile.
func (g *gate) stopWaiting(place *list.Element, goesOn bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := place.Value.(*arrival)
	select {
	case <-a.admitted:
		if !goesOn {
			g.inside -= a.attempts
		}
	default:
		g.waiting.Remove(place)
	}
	g.admit()
}

// leave says how attempts have ended: Undecided if their caller did not wait to see.
func (g *gate) leave(attempts int, result vote.Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside -= attempts
	if result != vote.Undecided {
		g.open = result == vote.Unavailable
	}
	g.admit()
}

// admit lets in those for whom there is room. An open gate lets in one more, who lets in the next when it wakes: after
// a single timeout on a working server, the next answer closes the gate before the whole burst is through.
func (g *gate) admit() {
	for extra := g.open; g.waiting.Len() > 0 && (g.inside < g.size || extra); extra = false {
		a := g.waiting.Remove(g.waiting.Front()).(*arrival)
		g.inside += a.attempts
		close(a.admitted)
	}
}
