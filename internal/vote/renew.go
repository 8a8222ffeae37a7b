package vote

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
)

// latestReply bounds the wait for a late reply to a long lease's renewal, which keeps a connection that may be dead.
const latestReply = time.Minute

// Renew makes the key last for term, and calls then with the decided round. A round that was Unavailable can still be
// decided otherwise by late replies, until validUntil: then is called once more.
func (c *Claim) Renew(term Term, validUntil time.Time, timeouts Timeouts, then func(*Round)) {
	c.noteKeyLife(term.KeyLife)
	r := c.round(node.Renew, quorum.DecideSupport, term, timeouts)
	r.Sent = time.Now()
	r.UsefulFor = min(validUntil.Sub(r.Sent), latestReply)
	r.then = then
	r.send(nil)
}

// repair claims the nodes that lack the key of a renewal that has won, so that a long hold outlives failures. Node i has
// just answered, and justWon says whether that decided it.
func (r *Round) repair(i int, justWon bool) {
	for j := range r.ops {
		if (justWon || j == i) && r.lacksKey(j) {
			r.nodes.all[j].Submit(&node.Op{Trace: &r.claim.traces[j], Request: &node.Request{
				Kind: node.Repair, Shared: r.Shared, Key: r.Key, Value: r.Value, TTL: r.TTL,
				Life: r.nodes.guard.RenewEvery(r.Term.TTL) + 2*r.Timeouts.Usual, Sent: time.Now(), Timeouts: r.Timeouts,
			}}, nil)
		}
	}
}

func (r *Round) lacksKey(i int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.answers[i]
	return a.Verdict == quorum.No || a.Fault != nil && errors.Is(a.Fault.Err, node.ErrRecovering)
}
