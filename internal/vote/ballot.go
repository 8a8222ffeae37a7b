package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// Ballot is the answers so far to a vote that supports a lease.
type Ballot struct {
	Answers    []node.Answer
	Acquire    bool
	Quarantine time.Duration

	lenient bool   // count refusals as grants
	absent  uint64 // count these pending nodes as unknown
}

// Len returns the number of nodes.
func (b Ballot) Len() int { return len(b.Answers) }

// Verdict returns node i's answer.
func (b Ballot) Verdict(i int) node.Verdict {
	switch v := b.Answers[i].Verdict; {
	case v == node.No && b.lenient:
		return node.Yes
	case v == node.Pending && b.absent&(1<<i) != 0:
		return node.Unknown
	default:
		return v
	}
}

// Marker returns the marker that came with node i's answer, or nil.
func (b Ballot) Marker(i int) *node.Marker { return b.Answers[i].Marker }

// With returns the number of nodes that have the verdict v.
func (b Ballot) With(v node.Verdict) int {
	n := 0
	for i := range b.Answers {
		if b.Verdict(i) == v {
			n++
		}
	}
	return n
}

// Plain counts the nodes with the verdict v against a plain majority.
func (b Ballot) Plain(v node.Verdict) Outcome {
	return Tally(Majority(b.Len()), b.With(v), b.With(node.Pending))
}
