package quorum

import (
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// ReplicaGrace is how long a master is still asked for the acknowledgements of replicas that have gone: one may have
// been promoted, and this client not told yet. A lease with the default TTL outlasts it.
const ReplicaGrace = 5 * time.Second

// WithReplicas returns m with the master's present number of replicas. A fall counts only after the grace, which is kept
// in the marker so that it holds for a new process too.
func WithReplicas(m protocol.Marker, s Sighting) protocol.Marker {
	info, now := s.Info, s.Now
	if m.ID == "" && m.Loss&protocol.Promotion != 0 && !countsItsReplicas(s.Found) {
		// Its old master did not wait for it, and may go on to grant long keys. They are lost as in a restart.
		m.Loss |= protocol.Restart
		m.Started = 0
	}
	if m.ID == "" && m.Loss == protocol.NoLoss && info.HadReplicas && info.Parent == "" && info.Silent == 0 {
		m.Replicas = 1 // first used just after it lost them
	}
	switch {
	case info.Replicas >= m.Replicas, m.Fell != 0 && GraceLeft(m, now) == 0:
		m.Replicas = info.Replicas
		m.Fell = 0
	case m.Fell == 0, m.Fell > now:
		m.Fell = now
	}
	return m
}

func countsItsReplicas(m *protocol.Marker) bool { return m != nil && m.Replicas > 0 && m.Fell == 0 }

// GraceLeft returns how much longer the master is asked for replicas that have gone.
func GraceLeft(m protocol.Marker, now protocol.Millis) time.Duration {
	return max(ReplicaGrace-between(m.Fell, now), 0)
}

// AcksNeeded returns how many replicas must have a key that is set for ttl. A short key needs one: if another replica
// is promoted, the quarantine outlasts it. A long key needs them all.
func (g Guard) AcksNeeded(m protocol.Marker, ttl time.Duration) int {
	if g.IsLong(ttl) {
		return m.Replicas
	}
	return min(m.Replicas, 1)
}
