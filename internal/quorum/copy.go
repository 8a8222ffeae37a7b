package quorum

import (
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// CopyDue reports whether a node should now be given the other nodes' long keys. It waits for one quarantine: by then,
// any vote that counted a yes that the node has forgotten has reached the others.
func (g Guard) CopyDue(s *NodeState) bool {
	return g.NeedsCopy(&s.Marker) && s.Age >= g.Quarantine
}

// NeedsCopy reports whether a node may lack long keys that the other nodes have.
func (g Guard) NeedsCopy(m *protocol.Marker) bool {
	return !g.Single && g.Quarantine > 0 && !hasLongKeys(m)
}

func hasLongKeys(m *protocol.Marker) bool { return founded(m) || m.Copy == protocol.Copied }

// EnoughSources reports whether the other nodes that could be read know of every long key between them: either they are
// all the others, or those that have kept theirs are a majority.
func EnoughSources(sources []*NodeState, nodes int) bool {
	return majorityHasLongKeys(sources, nodes) || len(sources) > 0 && len(sources) == nodes-1
}

func majorityHasLongKeys(sources []*NodeState, nodes int) bool {
	complete := 0
	for _, s := range sources {
		complete += count(hasLongKeys(&s.Marker))
	}
	return complete >= Majority(nodes)
}

// MayBeCounted reports whether a lease may rest on a grant by the node that is being copied to, which the copy must then
// not overwrite: the node has been trusted, or the quorum may be in its first use.
func MayBeCounted(target *protocol.Marker, sources []*NodeState, nodes int) bool {
	return target.Copy != protocol.NotCopied || target.Loss == protocol.NoLoss && !majorityHasLongKeys(sources, nodes)
}

// Key is a lock key as one node has it. The zero Key is a free one.
type Key struct {
	Value protocol.Value
	Left  time.Duration
}

// Merge returns what to copy for a key that two nodes have. If they disagree either holder may be the real one, so
// nobody may have the key until both have ended: its value is then revoked.
func Merge(a, b Key, revoked protocol.Value) Key {
	switch {
	case a.Value == "":
		return b
	case b.Value == "":
		return a
	case a.Value.Token() != b.Value.Token():
		a.Value = revoked
	}
	return Key{a.Value, max(a.Left, b.Left)}
}
