package vote

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// maxSplits bounds how often a Resume tries again after it has split the nodes with others.
const maxSplits = 10

// Resume swaps the claim's value in for the token old, and returns when the vote that won was sent. oldTTL is that of
// the lease that was detached.
func (c *Claim) Resume(call Call, old protocol.Value, term Term, oldTTL time.Duration) (time.Time, error) {
	term.Resume = true
	c.noteKeyLife(max(term.KeyLife, oldTTL))
	for i := range c.traces {
		c.traces[i].AssumeWritten()
	}
	ask := func(kind node.Kind, decide func(quorum.Count) quorum.Result) *Round {
		r := c.round(kind, decide, term, call.Timeouts)
		r.Arg = string(old)
		return r.send(nil)
	}
	deadline := time.Now().Add(call.Timeouts.Usual)
	c.nextValue(time.Now())
	for tries, splits := 0, 0; ; tries++ {
		r := ask(node.Resume, decideResume)
		result, err := call.await(r)
		switch {
		case err != nil || result == quorum.Granted:
			return r.Sent, err
		case r.isSplit() && splits < maxSplits:
			// All give their nodes back, and come again at different times. The new token is safe from a late Unresume.
			splits++
			_, err = call.await(ask(node.Unresume, quorum.DecideHeard))
			c.nextValue(time.Now())
			if err == nil {
				err = call.wait(errs.ErrNoAnswer, nil, time.After(2*jitter(time.Since(r.Sent)+time.Millisecond<<min(splits, 5))))
			}
		case result == quorum.Refused || r.isSplit():
			err = errs.ErrSpent
		default:
			err = call.pause(r.Unavailable(), tries, deadline)
		}
		if errors.Is(err, errs.ErrUnavailable) {
			ask(node.Unresume, quorum.DecideHeard) // so that the token may still work after the outage or the quarantine
		}
		if err != nil {
			return time.Time{}, err
		}
	}
}

// decideResume hears every working node before it gives up, so that a split is seen whole.
func decideResume(c quorum.Count) quorum.Result {
	result := quorum.DecideSupport(c)
	if result != quorum.Granted && quorum.DecideHeard(c) == quorum.Undecided {
		return quorum.Undecided
	}
	return result
}

// isSplit reports whether several resumes share a majority of the nodes, and none has enough of them to win.
func (r *Round) isSplit() bool {
	answers, majority := r.snapshot(), quorum.Majority(len(r.ops))
	mine, theirs := 0, 0
	for _, a := range answers {
		switch {
		case a.Verdict == quorum.Yes:
			mine++
		case a.Verdict != quorum.No || a.Detail == nil:
		case r.wonBy(a.Detail.Holder, answers) && !sameOwner(a.Detail.Holder, r.Value):
			return false
		default:
			theirs++
		}
	}
	return theirs > 0 && mine+theirs >= majority
}

// wonBy reports whether the nodes that name rival are enough for it. A majority is not, if one of them is in quarantine.
func (r *Round) wonBy(rival protocol.Value, answers []node.Answer) bool {
	b := quorum.Ballot{Guard: r.nodes.guard, Term: r.Term}
	for _, a := range answers {
		v := quorum.Vote{Verdict: quorum.Unknown}
		if a.Detail != nil && a.Detail.Holder == rival {
			v = quorum.Vote{Verdict: quorum.Yes, State: a.State}
		}
		b.Votes = append(b.Votes, v)
	}
	return b.Count().Outcome() == quorum.Won
}

func sameOwner(a, b protocol.Value) bool { return a.Ours() && a.Owner() == b.Owner() }
