package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Bell wakes a caller that waits for any one of several locks. It is a hint: a ring may be lost, and comes once from
// each node. A name has one listener at a time, the latest.
type Bell struct {
	claim *Claim
	rung  func(text string)
}

// NewBell returns a listener for the bell called name. rung must not block. It gets the text of a ring, or "" if one may
// have been missed.
func (n *Nodes) NewBell(name string, rung func(text string)) *Bell {
	claim := n.NewClaim(name, false, time.Now(), "")
	claim.key = n.keys.Bell(name)
	claim.nextValue(claim.ticket)
	return &Bell{claim: claim, rung: rung}
}

// Listen has the bell heard for life. It does not block.
func (b *Bell) Listen(life time.Duration, timeouts Timeouts) {
	r := b.claim.round(node.Await, quorum.DecideHeard, Term{}, timeouts)
	r.TTL = life
	r.Waiter = b
	r.send(nil)
}

// Close stops listening.
func (b *Bell) Close() { b.claim.Forget(time.Time{}) }

// Ring rings the bell called name. It does not block.
func (n *Nodes) Ring(name, text string, timeouts Timeouts) {
	r := n.newRound(node.Ring, quorum.DecideHeard, timeouts)
	r.Key = n.keys.Bell(name)
	r.Arg = text
	r.send(nil)
}

// Granted implements node.Listener. A bell is granted nothing.
func (*Bell) Granted(int, protocol.Value, *quorum.NodeState) {}

// Wake implements node.Listener.
func (b *Bell) Wake(text string) { b.rung(text) }

// Waiting implements node.Listener.
func (*Bell) Waiting() bool { return true }
