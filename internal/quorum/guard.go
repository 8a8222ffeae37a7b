package quorum

import (
	"cmp"
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// DefaultQuarantine is the quarantine of every Locker that sets none, whatever its TTL.
const DefaultQuarantine = 10 * time.Second

// Guard is the restart guard: it decides when to take the word of a node that may have forgotten a lock.
//
// Short keys are protected by time: the node is not trusted for one quarantine, by when they have all ended. Long keys
// are protected by copies from the other nodes.
type Guard struct {
	Quarantine time.Duration // 0 turns the guard off
	Single     bool          // there are no other nodes to ask
}

// IsLong reports whether a key that is set for ttl outlasts the quarantine.
func (g Guard) IsLong(ttl time.Duration) bool { return g.Quarantine > 0 && ttl > g.Quarantine }

// NodeState is what a Locker knew of a node when it sent a vote, and found unchanged behind that vote.
type NodeState struct {
	Marker protocol.Marker
	Key    protocol.MarkerKey
	// Age is at most the time since the marker was written.
	Age time.Duration
	// Jumped is true if the Locker has seen the node's clock jump, at least SinceJump ago.
	Jumped    bool
	SinceJump time.Duration
	// OneKeyspace is false behind a proxy that shards, where records cannot be listed.
	OneKeyspace bool
}

// Term is what a vote asks for.
type Term struct {
	Acquire bool          // a new lease, and not more of one that is held
	Resume  bool          // a new holder of a detached lease
	TTL     time.Duration // of the lease
	KeyLife time.Duration // of its key, which MinHold can make longer
}

// NewHolder reports whether a win gives the lock to somebody who does not have it yet. For a resume that matters as
// much as for an acquire: old data can bring back a token that was spent.
func (t Term) NewHolder() bool { return t.Acquire || t.Resume }

// UntilCopied is the Wait of a node that is trusted as soon as it has been copied to.
const UntilCopied = time.Nanosecond

// Wait returns how long it is until the node is trusted for term, or 0 if it is trusted now.
func (g Guard) Wait(s *NodeState, term Term) time.Duration {
	if g.Quarantine == 0 {
		return 0
	}
	wait := g.waitAfterLoss(s, term)
	if s.Jumped && term.NewHolder() {
		// Keys have ended early, and their holders need the time to find out.
		wait = max(wait, g.Quarantine-s.SinceJump)
	}
	return max(wait, 0)
}

func (g Guard) waitAfterLoss(s *NodeState, term Term) time.Duration {
	m := &s.Marker
	switch {
	case g.Single:
		return g.waitOfSingle(s, term)
	case founded(m), m.Copy == protocol.Copied:
		return 0
	case m.Copy == protocol.PartlyCopied:
		return max(g.Quarantine, term.TTL, term.KeyLife) - s.Age
	}
	return max(g.Quarantine-s.Age, UntilCopied)
}

// waitOfSingle is how much longer a single server takes no new lock after a loss.
func (g Guard) waitOfSingle(s *NodeState, term Term) time.Duration {
	m := &s.Marker
	afterRestart := max(g.Quarantine, term.TTL) - since(cmp.Or(m.Started, m.Born), s)
	// Long keys are here, as all replicas acknowledged them. But the old master grants for a while.
	afterPromotion := g.Quarantine + ReplicaGrace - s.Age
	switch m.Loss {
	case protocol.NoLoss:
		return 0
	case protocol.Restart:
		return afterRestart
	case protocol.Promotion:
		return afterPromotion
	}
	return max(afterRestart+ReplicaGrace, afterPromotion)
}

// founded ignores the flag on a marker with a loss, where only a process of format 1 sets it.
func founded(m *protocol.Marker) bool { return m.Founded && m.Loss == protocol.NoLoss }

// Trusts reports whether the node remembers every lease that could conflict with term.
func (g Guard) Trusts(s *NodeState, term Term) bool { return g.Wait(s, term) == 0 }

// Admits reports whether a new holder's vote is worth sending to the node. In its quarantine a single server is sent none: it
// could not win, and its key would be in the way of a holder that reclaims.
func (g Guard) Admits(s *NodeState, term Term) bool { return !g.Single || g.Trusts(s, term) }

// ReclaimUntil returns until when a holder may set its key again where it is missing, or 0 if it may not.
//
// confirmed is the id of the marker under which the node last confirmed this lease. If that is the present marker, no
// loss of data explains the missing key: somebody removed it.
func (g Guard) ReclaimUntil(s *NodeState, confirmed string) protocol.Millis {
	if s.Marker.Loss == protocol.NoLoss || since(g.lossDate(&s.Marker), s) >= g.Quarantine || confirmed == s.Marker.ID {
		return 0
	}
	return g.lossDate(&s.Marker) + protocol.Millis(g.Quarantine.Milliseconds())
}

// lossDate is the latest time at which the node can have lost its data. A single server counts from its start where
// that is known, so that yesterday's restart delays nobody.
func (g Guard) lossDate(m *protocol.Marker) protocol.Millis {
	if g.Single && m.Loss == protocol.Restart && m.Started != 0 {
		return m.Started
	}
	return m.Born
}

// since returns the least time that has passed on the node since a date no later than its marker.
func since(date protocol.Millis, s *NodeState) time.Duration {
	return s.Age + between(date, s.Marker.Born)
}

// LeastTrusted returns whichever of two servers behind one endpoint is trusted later.
func (g Guard) LeastTrusted(a, b *NodeState) *NodeState {
	const forever = 1 << 60
	longest := Term{Acquire: true, TTL: forever, KeyLife: forever}
	reclaimsA, reclaimsB := g.ReclaimUntil(a, "") != 0, g.ReclaimUntil(b, "") != 0
	if reclaimsB && !reclaimsA || reclaimsA == reclaimsB && g.Wait(b, longest) > g.Wait(a, longest) {
		return b
	}
	return a
}

// MarkerAge returns the least time that can have passed since m was written, at the server's time now.
func MarkerAge(m protocol.Marker, now protocol.Millis) time.Duration {
	// Both times are rounded down, so the true age may be almost a millisecond less than their difference.
	return max(between(m.Born, now-1), 0)
}

func between(from, to protocol.Millis) time.Duration {
	return time.Duration(to-from) * time.Millisecond
}
