package acquire

import (
	"container/list"
	"errors"
	"sync"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
)

// errBacklog is the reason of a call that gives up at the throttle.
var errBacklog = &errs.Unavailable{Text: "overloaded: still waiting behind the Locker's other calls"}

// throttle bounds the attempts that are undecided, and lets the others in by order of arrival. So a burst of callers waits
// here, where no clock runs, and the links stay short enough for renewals and releases.
//
// It stands open while the nodes are unavailable, or each caller would wait for all timeouts before its own.
type throttle struct {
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

// passThrottle returns nil when the call may send so many attempts, after which it must call throttle.leave.
func (c *call) passThrottle(name string, reason error, attempts int) error {
	place := c.throttle.enter(attempts)
	if place == nil {
		return nil
	}
	if errors.Is(reason, errs.ErrNoAnswer) {
		reason = errBacklog
	}
	c.block(name, true)
	err := c.wait(c.ctx, reason, place.Value.(*arrival).admitted, nil)
	c.throttle.stopWaiting(place, err == nil)
	return err
}

// enter returns nil if the attempts are inside, and otherwise their place among those that wait.
func (t *throttle) enter(attempts int) *list.Element {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open || t.inside < t.size && t.waiting.Len() == 0 {
		t.inside += attempts
		return nil
	}
	return t.waiting.PushBack(&arrival{attempts: attempts, admitted: make(chan struct{})})
}

// stopWaiting ends a wait. A caller that does not go on gives back the room that it may have been given meanwhile.
func (t *throttle) stopWaiting(place *list.Element, goesOn bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := place.Value.(*arrival)
	select {
	case <-a.admitted:
		if !goesOn {
			t.inside -= a.attempts
		}
	default:
		t.waiting.Remove(place)
	}
	t.admit()
}

// leave says how attempts have ended: Undecided if their caller did not wait to see.
func (t *throttle) leave(attempts int, result quorum.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inside -= attempts
	if result != quorum.Undecided {
		t.open = result == quorum.Unavailable
	}
	t.admit()
}

// admit lets in those for whom there is room. An open throttle lets in one more, who lets in the next when it wakes: after
// a single timeout on a working server, the next answer closes the throttle before the whole burst is through.
func (t *throttle) admit() {
	for extra := t.open; t.waiting.Len() > 0 && (t.inside < t.size || extra); extra = false {
		a := t.waiting.Remove(t.waiting.Front()).(*arrival)
		t.inside += a.attempts
		close(a.admitted)
	}
}
