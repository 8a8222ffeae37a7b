package quorlock

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
)

// yieldAfter is how often TryLock repeats a split vote in which an earlier caller also has a share.
const yieldAfter = 3

// try sends the first attempt of a TryLock.
func (c *call) try(name string, inline bool) *contender {
	t := &contender{call: *c, name: name, reason: errNoAnswer}
	t.send(inline)
	return t
}

// finish completes a try.
func (t *contender) finish() (*hold, error) {
	for tries, began := 0, t.round.Sent; ; tries++ {
		h, err := t.conclude(tries, began)
		if err != nil {
			t.withdraw()
		}
		if h != nil || err != nil {
			return h, err
		}
		t.send(false)
	}
}

// conclude waits on one attempt of a try. It returns nil, nil when the next one is due.
func (t *contender) conclude(tries int, began time.Time) (*hold, error) {
	if _, err := t.locker.await(t.ctx, t.round); err != nil {
		return nil, err
	}
	again := false
	if s := t.round.Standing(); !s.Won() {
		again = !t.explain(s) && t.insists(s, tries, time.Since(began))
	} else if h, err := t.accept(s); h != nil || err != nil || tries < yieldAfter {
		return h, err
	}
	_, _ = t.locker.await(t.ctx, t.withdraw()) // a context that ends here leaves the reason as it is
	if !again {
		return nil, t.reason
	}
	return nil, t.locker.sleep(t.ctx, t.reason, briefly(tries))
}

// insists reports whether a TryLock that has failed so often, for so long, tries again.
func (t *contender) insists(s vote.Standing, tries int, took time.Duration) bool {
	switch {
	case !errors.Is(t.reason, ErrLocked):
		// A vote that only the restart guard stopped may have crossed another caller's first use.
		return s.Recovers && tries < yieldAfter && took < 2*t.timeout()
	case s.Settled:
		return false
	case s.Outdone:
		return tries < yieldAfter && took < t.timeout()
	}
	// The earliest caller in a split vote outlasts the others, so that somebody wins.
	return tries < 3*yieldAfter || took < t.timeout()
}
