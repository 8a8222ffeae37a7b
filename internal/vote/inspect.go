package vote

import (
	"slices"
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// Inspect reads name on every node.
func (p *Panel) Inspect(name string, timeout time.Duration) *Round {
	r := p.newRound(judgeAll, node.Inspect, timeout)
	keys := p.Keyspace().Keys(name)
	r.Key, r.Side = keys.Lock, keys.Queue
	return r.send(false)
}

// Holder returns who has the key on a majority of the nodes that an Inspect round heard, or "".
func (r *Round) Holder() node.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.answers {
		if a.Verdict == node.Yes && r.seenOn(a.Detail.Holder) >= Majority(len(r.ops)) {
			return a.Detail.Holder
		}
	}
	return ""
}

// Force evicts the holder that the Inspect round r saw. It spares waiters' partial grants, which they may have counted,
// unless nobody has a majority: then any of the keys may be the holder's.
func (r *Round) Force() *Round {
	holder := r.Holder()
	force := r.panel.newRound(judgeAll, node.Force, r.Timeout)
	victims := slices.Repeat([]node.Value{holder}, len(r.ops))
	force.Key, force.Side, force.Arg = r.Key, r.Side, func(i int) string { return string(victims[i]) }
	r.mu.Lock()
	for i, a := range r.answers {
		if holder == "" && a.Verdict == node.Yes {
			victims[i] = a.Detail.Holder
		}
	}
	r.mu.Unlock()
	return force.send(false)
}
