package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
)

// Backend is what differs between single and redlock: the nodes, and which yeses are enough to support a lease.
type Backend interface {
	Nodes() []*node.Node
	// Count judges a ballot. If found is true the vote is won, and the markers must be founded before it is used.
	Count(b Ballot) (outcome Outcome, found bool)
	// Doubt says why node i's yes does not count on its own, or returns nil.
	Doubt(b Ballot, i int) error
	// Quarantine returns the Ballot.Quarantine of a lease whose key lasts ttl, or 0 if there is no restart guard.
	Quarantine(ttl time.Duration) time.Duration
	// Check returns an error once the nodes have turned out not to be a valid set.
	Check() error
}

// Opener makes a backend from the options given to New. base has the settings common to its nodes.
type Opener func(cfg *config.Config, base node.Config) (Backend, error)

// Ballot is the answers so far to a vote that supports a lease.
type Ballot struct {
	ops        []node.Op
	Acquire    bool
	Quarantine time.Duration

	lenient bool   // count refusals as grants
	absent  uint64 // count these pending nodes as unknown
}

// MaxNodes is the most nodes that a Locker can have.
const MaxNodes = 64

// NewBallot returns a ballot with the given answers.
func NewBallot(answers []node.Answer) Ballot {
	ops := make([]node.Op, len(answers))
	for i, a := range answers {
		ops[i].Answer = a
	}
	return Ballot{ops: ops}
}

// Len returns the number of nodes.
func (b Ballot) Len() int { return len(b.ops) }

// Verdict returns node i's answer.
func (b Ballot) Verdict(i int) node.Verdict {
	switch v := b.ops[i].Answer.Verdict; {
	case v == node.No && b.lenient:
		return node.Yes
	case v == node.Pending && b.absent&(1<<i) != 0:
		return node.Unknown
	default:
		return v
	}
}

// Marker returns the marker that came with node i's answer, or nil.
func (b Ballot) Marker(i int) *node.Marker { return b.ops[i].Answer.Marker }

// With returns the number of nodes that have the verdict v.
func (b Ballot) With(v node.Verdict) int {
	n := 0
	for i := range b.ops {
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
