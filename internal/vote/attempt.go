package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// Standing is where an attempt stands.
type Standing struct {
	Result Result
	// Direct is true if a reply decided it, so that its age is one round trip.
	Direct bool
	// The rest is set unless it has won.
	Woken    bool          // another attempt is worthwhile now
	Partial  bool          // some nodes have granted it
	Held     bool          // refusals alone rule it out
	Expiry   time.Duration // the least time that a refusing key had left, or negative
	Settled  bool          // one rival, or those ahead of this one, have enough nodes to keep it out
	Outdone  bool          // some rival is ahead of this one
	Expects  bool          // every refusal is by a holder whose release will send a message here
	Recovers bool          // a majority answered, so that the restart guard is what stands in its way
}

// Won reports whether the attempt has enough grants.
func (s Standing) Won() bool { return s.Result == Granted || s.Result == Founding }

// Standing describes an attempt.
func (r *Round) Standing() Standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Standing{Result: r.result, Direct: r.direct, Woken: r.woken, Expiry: -1}
	if s.Won() || r.result == Undecided {
		return s
	}
	b, ahead := r.ballot(), 0
	s.Partial, s.Held = b.With(node.Yes) > 0, blocks(b.With(node.No), b.Len())
	s.Expects, s.Recovers = true, !blocks(b.With(node.Unknown), b.Len())
	for _, a := range r.answers {
		if a.Verdict != node.No || a.Detail == nil {
			continue
		}
		if left := a.Detail.Left; left >= 0 && (s.Expiry < 0 || left < s.Expiry) {
			s.Expiry = left
		}
		s.Expects = s.Expects && a.Detail.Heard && a.Detail.Holder.Ours()
		if rival := a.Detail.Holder; !rival.Ours() || rival.Before(r.Value) {
			ahead++
		}
		s.Settled = s.Settled || r.seenOn(a.Detail.Holder) >= Majority(b.Len())
	}
	s.Outdone, s.Settled = ahead > 0, s.Settled || blocks(ahead, b.Len())
	return s
}

// seenOn returns the number of nodes whose answer names holder. It needs mu.
func (r *Round) seenOn(holder node.Value) int {
	n := 0
	for _, a := range r.answers {
		if d := a.Detail; d != nil && d.Err == nil && d.Holder == holder {
			n++
		}
	}
	return n
}

// Found marks the markers that an attempt saw as those of a new deployment.
func (r *Round) Found() *Round {
	r.mu.Lock()
	found := r.panel.newRound(judgeHeard(r.nodesWith(node.Yes)), node.Found, r.Timeout)
	ids := make([]string, len(r.ops))
	found.Key, found.Arg = r.Key, func(i int) string { return ids[i] }
	for i, a := range r.answers {
		if a.Marker != nil {
			ids[i] = a.Marker.ID
		}
	}
	r.mu.Unlock()
	return found.send(false)
}
