package quorum

import (
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// ReplicaGrace is how long a master is still asked for the acknowledgements of replicas that have gone: one may have
// been promoted, and this client not told yet. A lease with the default TTL outlasts it.
const ReplicaGrace = 5 * time.Second

// WithReplicas returns m with what is now known of the master's replicas. Each grace is kept in the marker, so that it holds
// for a new process too.
func WithReplicas(m protocol.Marker, info protocol.Info, now protocol.Millis) protocol.Marker {
	return withDepartures(withCount(m, info, now), info, now)
}

// withCount updates the number of replicas. A fall counts only after the grace.
func withCount(m protocol.Marker, info protocol.Info, now protocol.Millis) protocol.Marker {
	if m.ID == "" && m.Loss == protocol.NoLoss && info.HadReplicas && info.Parent == "" && info.Silent == 0 {
		m.Replicas = 1 // first used just after it lost them
	}
	switch {
	case info.Replicas >= m.Replicas, m.Fell != 0 && GraceLeft(m.Fell, now) == 0:
		m.Replicas = info.Replicas
		m.Fell = 0
	case m.Fell == 0, m.Fell > now:
		m.Fell = now
	}
	return m
}

// withDepartures notices a replica that has come and gone between two looks, and so was never counted.
func withDepartures(m protocol.Marker, info protocol.Info, now protocol.Millis) protocol.Marker {
	m.Replicated = m.Replicated || info.Replicas > 0 || info.Followed
	switch {
	case info.HadReplicas && info.Departures != m.Departures:
		m.Departures = info.Departures
		m.Departed = now
	case GraceLeft(m.Departed, now) == 0:
		m.Departed = 0
	default:
		m.Departed = min(m.Departed, now)
	}
	return m
}

// GraceLeft returns how much is left of a grace that began at since.
func GraceLeft(since, now protocol.Millis) time.Duration {
	return max(ReplicaGrace-between(since, now), 0)
}

// AcksNeeded returns how many replicas must have a key that is set for ttl. A short key needs one: if another replica
// is promoted, the quarantine outlasts it. A long key needs them all, and one that may have been promoted uncounted.
// A backup looks like such a replica, so that goes only for a server that is known to be replicated.
func (g Guard) AcksNeeded(m protocol.Marker, ttl time.Duration) int {
	switch {
	case !g.IsLong(ttl):
		return min(m.Replicas, 1)
	case m.Departed != 0 && m.Replicated:
		return max(m.Replicas, 1)
	}
	return m.Replicas
}
