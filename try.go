package quorlock

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
)

// yieldAfter is how often TryLock repeats a vote that may well go otherwise: a split in which an earlier caller also has
// a share, a grant that came too late, or one that only the restart guard stopped.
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
	s := t.round.Standing()
	if s.Won() {
		if h, err := t.accept(s); h != nil || err != nil || tries < yieldAfter {
			return h, err
		}
	}
	final := t.verdict(s, tries, time.Since(began))
	_, _ = t.locker.await(t.ctx, t.withdraw()) // a context that ends here leaves the reason as it is
	if final != nil {
		return nil, final
	}
	return nil, t.locker.sleep(t.ctx, t.reason, briefly(tries))
}

// verdict returns the error that ends a try after an attempt that gave no hold, or nil if it goes on.
func (t *contender) verdict(s vote.Standing, tries int, took time.Duration) error {
	if s.Won() {
		return errTooSlow
	}
	if err := t.explain(s); err != nil || t.insists(s, tries, took) {
		return err
	}
	return t.reason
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
