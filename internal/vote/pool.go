package vote

import (
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
)

// The two rounds of an uncontended lock are used again, as they are half of what it would allocate. Nothing else depends
// on that: any other round is left to the garbage collector.

// allocate returns an empty round.
func (n *Nodes) allocate() *Round {
	r, _ := n.spare.Get().(*Round)
	if r == nil {
		count := len(n.all)
		r = &Round{
			nodes: n, ops: make([]node.Op, count), answers: make([]node.Answer, count), votes: make([]quorum.Vote, count),
			changed: make(chan struct{}, 1),
		}
	}
	r.users.Store(int32(len(n.all) + 1))
	return r
}

// leave says that one of the round's users will not touch it again: its maker, or a node that has said yes. Any other
// answer may leave the op with the node, so such a round is never used again.
func (r *Round) leave() {
	if r.users.Add(-1) > 0 {
		return
	}
	clear(r.ops)
	clear(r.answers)
	clear(r.votes)
	*r = Round{nodes: r.nodes, ops: r.ops, answers: r.answers, votes: r.votes, changed: r.changed}
	r.nodes.spare.Put(r)
}
