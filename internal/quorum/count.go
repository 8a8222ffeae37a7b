package quorum

import (
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// firstUse is how young all markers must be for the nodes to pass as a new deployment.
const firstUse = 10 * time.Second

// Verdict is a node's answer in short.
type Verdict uint8

// The verdicts. Unknown means that the operation may or may not have run, or may still run.
const (
	Pending Verdict = iota
	Yes
	No
	Unknown
)

// Vote is one node's part in a ballot.
type Vote struct {
	Verdict Verdict
	// Failing is true of a node that is unlikely to answer. That may end a wait, but never grants anything.
	Failing bool
	State   *NodeState // with a yes or no to a vote that supports a lease
}

// Ballot is the answers so far to one question.
type Ballot struct {
	Guard Guard
	Term  Term
	Votes []Vote
	// Took is the time since a vote for a long key was sent.
	Took time.Duration
}

// Count is a ballot in numbers.
type Count struct {
	Nodes, Yes, No, Pending int

	failing               int // of the pending
	trustedYes, trustedNo int
	suspect               int  // not trusted, and known to have lost data or time
	brandNew              bool // every node that has answered was first used just now
	newHolder, tooSlow    bool
}

// Count adds the votes up. A server that is listed twice says yes only once.
func (b *Ballot) Count() Count {
	c := Count{Nodes: len(b.Votes), newHolder: b.Term.NewHolder(), brandNew: b.Term.Acquire, tooSlow: b.TooSlow()}
	for i, v := range b.Votes {
		trusted := v.State != nil && b.Guard.Trusts(v.State, b.Term)
		switch {
		case v.Verdict == Pending:
			c.Pending++
			c.failing += count(v.Failing)
		case v.Verdict == Yes && !b.repeats(i):
			c.Yes++
			c.trustedYes += count(trusted)
		case v.Verdict == No:
			c.No++
			c.trustedNo += count(trusted)
		}
		if s := v.State; s != nil {
			suspect := !trusted && (s.Marker.Loss != protocol.NoLoss || s.Jumped)
			c.suspect += count(suspect)
			c.brandNew = c.brandNew && !suspect && !s.Marker.Founded && s.Marker.Copy != protocol.Copied && s.Age < firstUse
		}
	}
	return c
}

func count(is bool) int {
	if is {
		return 1
	}
	return 0
}

// repeats reports whether node i's yes comes from a server that has been counted already.
func (b *Ballot) repeats(i int) bool {
	state := b.Votes[i].State
	for _, earlier := range b.Votes[:i] {
		if state != nil && earlier.State != nil && earlier.Verdict == Yes && earlier.State.Marker.SameServer(&state.Marker) {
			return true
		}
	}
	return false
}

// TooSlow reports whether a vote for a long key has outlasted the quarantine. A node that said yes and then forgot may
// have been copied to before the key reached the others.
func (b *Ballot) TooSlow() bool {
	return len(b.Votes) > 1 && b.Guard.IsLong(b.Term.KeyLife) && b.Took > AtLeast(b.Guard.Quarantine)
}

// Outcome lets a vote that supports a lease win in three ways, and returns the best of them.
func (c Count) Outcome() Outcome {
	if c.tooSlow {
		return Lost
	}
	return max(c.byTrust(), c.byAll(), c.byFirstUse())
}

// byTrust: a majority of trusted nodes says yes. One of them would remember any other lease.
func (c Count) byTrust() Outcome { return Tally(Majority(c.Nodes), c.trustedYes, c.Pending) }

// byAll: all nodes say yes. Any other lease had a majority, and not all of that has lost its data. Where it is known
// that a majority has, only those who hold the lock already go on.
func (c Count) byAll() Outcome {
	if c.newHolder && c.suspect >= Majority(c.Nodes) {
		return Lost
	}
	return Tally(c.Nodes, c.Yes, c.Pending)
}

// byFirstUse, for an acquire only: a majority says yes, nobody says no, and all nodes that answer are brand new. It needs
// every answer, as the one still missing may be the node that remembers.
func (c Count) byFirstUse() Outcome {
	if !c.brandNew || c.No > 0 {
		return Lost
	}
	outcome := Tally(Majority(c.Nodes), c.Yes, c.Pending)
	if c.Pending > 0 {
		return min(outcome, Open)
	}
	return outcome
}

// ifFree returns the count as it would be if nobody else had the lock.
func (c Count) ifFree() Count {
	c.Yes += c.No
	c.trustedYes += c.trustedNo
	c.No = 0
	c.trustedNo = 0
	return c
}

// withoutFailing returns the count as it will be if the failing nodes do not answer.
func (c Count) withoutFailing() Count {
	c.Pending -= c.failing
	c.failing = 0
	return c
}
