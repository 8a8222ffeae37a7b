package vote

import (
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
)

// MaxNodes is the most nodes that a Panel can have.
const MaxNodes = 64

// Panel is a Locker's nodes, and the rules by which they vote.
type Panel struct {
	Rules
	Nodes []*node.Node
	spare sync.Pool // of *Round
}

// Opener makes a backend's Panel from the options given to New. base has the settings common to its nodes.
type Opener func(cfg *config.Config, base node.Config) (*Panel, error)

// Rules are what differs between single and redlock: which yeses are enough to support a lease.
type Rules interface {
	// Count judges a ballot. If found is true the vote is won, and the markers must be founded before it is used.
	Count(b Ballot) (outcome Outcome, found bool)
	// Doubt says why node i's yes does not count on its own, or returns nil.
	Doubt(b Ballot, i int) error
	// Quarantine returns the Ballot.Quarantine of a lease whose key lasts ttl, or 0 if there is no restart guard.
	Quarantine(ttl time.Duration) time.Duration
	// Check returns an error once the nodes have turned out not to be a valid set.
	Check() error
}

// Trusting are the Rules that take each node's word.
type Trusting struct{}

// Count implements Rules.
func (Trusting) Count(b Ballot) (Outcome, bool) { return b.Plain(node.Yes), false }

// Doubt implements Rules.
func (Trusting) Doubt(Ballot, int) error { return nil }

// Quarantine implements Rules.
func (Trusting) Quarantine(time.Duration) time.Duration { return 0 }

// Check implements Rules.
func (Trusting) Check() error { return nil }

// Keyspace returns the names of the keys, which are the same on every node.
func (p *Panel) Keyspace() node.Keyspace { return p.Nodes[0].Keyspace }
