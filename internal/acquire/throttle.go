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
// During an outage it stands open for TryLock, which would otherwise wait for all the timeouts ahead of its own. It never
// does for Lock, which waits anyway, and whose retries would swamp the nodes as they come back.
type throttle struct {
	size int

	mu       sync.Mutex
	inside   int
	failures int       // attempts in a row that were Unavailable
	waiting  list.List // of *arrival
}

type arrival struct {
	attempts int
	waits    bool // it is a Lock
	admitted chan struct{}
}

// passThrottle returns nil when the call may send so many attempts, after which it must call throttle.leave.
func (c *call) passThrottle(name string, reason error, attempts int) error {
	place := c.throttle.enter(attempts, c.waits)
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
func (t *throttle) enter(attempts int, waits bool) *list.Element {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !waits && t.outage() || t.inside < t.size && t.waiting.Len() == 0 {
		t.inside += attempts
		return nil
	}
	return t.waiting.PushBack(&arrival{attempts: attempts, waits: waits, admitted: make(chan struct{})})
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

// outage reports whether more attempts have failed than were inside at once. One pause of this process can time out all
// of those. It needs mu.
func (t *throttle) outage() bool { return t.failures > t.size }

// leave says how attempts have ended: Undecided if their caller did not wait to see.
func (t *throttle) leave(attempts int, result quorum.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inside -= attempts
	switch {
	case result == quorum.Undecided:
	case result != quorum.Unavailable:
		t.failures = 0
	case !t.outage():
		t.failures += attempts
		if t.outage() {
			t.admitTries()
		}
	}
	t.admit()
}

// admit lets in those for whom there is room. It needs mu.
func (t *throttle) admit() {
	for t.waiting.Len() > 0 && t.inside < t.size {
		t.letIn(t.waiting.Front())
	}
}

// admitTries lets in every TryLock. It needs mu.
func (t *throttle) admitTries() {
	for place := t.waiting.Front(); place != nil; {
		next := place.Next()
		if !place.Value.(*arrival).waits {
			t.letIn(place)
		}
		place = next
	}
}

func (t *throttle) letIn(place *list.Element) {
	a := t.waiting.Remove(place).(*arrival)
	t.inside += a.attempts
	close(a.admitted)
}
