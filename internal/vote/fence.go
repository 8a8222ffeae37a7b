package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Fence raises the counters of the nodes that have the claim's key: to new numbers if floor is 0, and otherwise to at
// least floor. term is for a node that has lost the key.
func (c *Claim) Fence(floor int64, term Term, timeouts Timeouts) *Round {
	r := c.round(node.Fence, quorum.DecideSupport, term, timeouts)
	r.Sent = time.Now()
	r.Arg = protocol.DrawArg(r.Sent)
	if floor > 0 {
		r.Arg = protocol.RaiseArg(floor)
	}
	return r.send(nil)
}

// Drawn returns the fence that a round has drawn: an attempt with Fence, or the first step of a fence. It is 0 if too few
// nodes drew one. If it is not settled, the counters must still be raised to it.
func (r *Round) Drawn() (fence int64, settled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counters := make([]int64, len(r.answers))
	for i, a := range r.answers {
		if a.Detail != nil {
			counters[i] = a.Detail.Fence
		}
	}
	b := r.ballot()
	b.Took = 0 // it won in time
	return quorum.DecideFence(b, counters)
}
