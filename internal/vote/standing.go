package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Standing is where an attempt stands. Apart from Result, it only guides when to try again.
type Standing struct {
	Result quorum.Result
	// Direct is true if a reply decided it, so that its age is one round trip.
	Direct bool
	// The rest is set unless it has won.
	Woken    bool          // another attempt is worthwhile now
	Partial  bool          // some nodes have granted it
	Held     bool          // refusals alone rule it out
	Holder   string        // of the writer that most nodes name, or ""
	Expiry   time.Duration // the least time that a refusing key had left, or negative
	Settled  bool          // one rival, or those ahead of this one, have enough nodes to keep it out
	Heard    bool          // every working node has answered
	Outdone  bool          // some rival is ahead of this one
	Expects  bool          // every refusal is by a holder whose release will send a message here
	Recovers bool          // a majority answered, so that the restart guard is what stands in its way
}

// Won reports whether the attempt has enough grants.
func (s Standing) Won() bool { return s.Result == quorum.Granted }

// Standing describes an attempt.
func (r *Round) Standing() Standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Standing{Result: r.result, Direct: r.direct, Woken: r.woken, Expiry: -1}
	if s.Won() || r.result == quorum.Undecided {
		return s
	}
	c := r.count()
	s.Partial = c.Yes > 0
	s.Heard = quorum.DecideHeard(c) != quorum.Undecided
	s.Held = quorum.Blocks(c.No, c.Nodes)
	s.Recovers = c.Yes+c.No+c.Pending >= quorum.Majority(c.Nodes)
	s.Expects = true
	ahead, most := 0, 0
	for _, a := range r.answers {
		if a.Verdict != quorum.No || a.Detail == nil {
			continue
		}
		rival, left := a.Detail.Holder, a.Detail.Left
		if left >= 0 && (s.Expiry < 0 || left < s.Expiry) {
			s.Expiry = left
		}
		s.Expects = s.Expects && a.Detail.Listening == protocol.IsListening && rival.Ours()
		if !rival.Ours() || rival.Before(r.Value) {
			ahead++
		}
		if seen := seenOn(r.answers, rival); seen > most {
			most = seen
			s.Holder = holderOf(rival)
		}
	}
	s.Outdone = ahead > 0
	s.Settled = most >= quorum.Majority(c.Nodes) || quorum.Blocks(ahead, c.Nodes)
	return s
}

// seenOn returns the number of nodes whose answer names holder. All readers count as one holder.
func seenOn(answers []node.Answer, holder protocol.Value) int {
	n := 0
	for _, a := range answers {
		if d := a.Detail; d != nil && (d.Holder == holder || d.Holder.IsReaders() && holder.IsReaders()) {
			n++
		}
	}
	return n
}

func holderOf(v protocol.Value) string {
	if v.Ours() {
		return v.Holder()
	}
	return ""
}

func (r *Round) wake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.woken = true
	r.notify()
}
