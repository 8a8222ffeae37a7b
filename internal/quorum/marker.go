package quorum

import (
	"cmp"
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
)

// Sighting is one look at a server, with what the Locker remembers of that address.
type Sighting struct {
	Now   protocol.Millis
	Info  protocol.Info
	Found *protocol.Marker // nil if the server has none
	Known *protocol.Marker // the last one that this Locker saw, or nil
	// Silence is the time since the Locker last found Known in place, or was refused a look, as by a server that is loading.
	Silence time.Duration
	// Flushed is true if the server has no marker, though it has had one since it started.
	Flushed bool
}

// NextMarker returns the marker that the server must have before it votes. It is the one found, unless that has
// something to learn. A marker without an id is a new one.
func (g Guard) NextMarker(s Sighting) protocol.Marker {
	fresh := protocol.Marker{Run: s.Info.Run, Parent: s.Info.Parent}
	switch {
	case s.Found == nil && s.Known == nil:
		return fresh
	case s.Found == nil:
		return g.withLoss(fresh, s.Known, s)
	case restarted(s.Found, s.Info) || promoted(s.Found, s.Info):
		return g.withLoss(fresh, s.Found, s)
	}
	next := g.upToDate(*s.Found, s)
	if s.Known != nil && s.Known.ID != next.ID {
		// Whoever wrote it may have taken the server for a new one. It keeps its id and its birth, or Lockers would void
		// each other's markers for ever.
		return g.withLoss(next, s.Known, s)
	}
	return next
}

func restarted(m *protocol.Marker, info protocol.Info) bool {
	return m.Run != "" && info.Run != "" && m.Run != info.Run
}

// promoted needs a parent that is new and not empty, as a master forgets it an hour after its last replica.
func promoted(m *protocol.Marker, info protocol.Info) bool {
	if info.Parent == "" || info.Parent == m.Parent {
		return false
	}
	// A marker that had no way to name the parent shows a promotion only by its run. Its writer could not read INFO if it
	// lacks a run that the server shows.
	namesParent := !m.Format1 && (m.Run != "" || info.Run == "")
	return namesParent || restarted(m, info)
}

// upToDate fills in what a marker lacks because of who wrote it, or when.
func (g Guard) upToDate(m protocol.Marker, s Sighting) protocol.Marker {
	m.Born = min(m.Born, s.Now)
	if m.Format1 && !m.Founded && MarkerAge(m, s.Now) >= g.Quarantine {
		m.Copy = protocol.PartlyCopied // which is trusted as in format 1, so that an upgrade causes no pause
	}
	if s.Info.Run != "" && (m.Format1 || m.Run == "") {
		m.Run = s.Info.Run
		m.Parent = s.Info.Parent
	}
	m.Format1 = false
	return m
}

// withLoss records in m that the server has lost what it had under the marker before.
func (g Guard) withLoss(m protocol.Marker, before *protocol.Marker, s Sighting) protocol.Marker {
	m.Founded = false
	if m.Loss == protocol.NoLoss {
		m.Loss, m.Started = lossSince(before, m, s)
	}
	if m.ID == "" && before.Loss != protocol.NoLoss && MarkerAge(*before, s.Now) < g.Quarantine+ReplicaGrace {
		m.Loss |= before.Loss // whose quarantine is not over
		m.Started = 0
	}
	if m.ID == "" && m.Loss == protocol.Promotion && before.Loss&protocol.Restart != 0 {
		m.Loss |= protocol.Restart // for which a caller with a long TTL may still have to wait
		m.Started = cmp.Or(before.Started, before.Born)
	}
	// A server that has run for long may only just have been given this address. So its start dates the loss only where
	// there is no reason to think so. A promotion's quarantine covers that case by itself.
	if answeredLately := s.Known != nil && s.Silence < g.Quarantine; answeredLately && m.Loss == protocol.Restart {
		m.Started = 0
	}
	return m
}

// lossSince returns what has happened to the server since it had the marker before, and m's Started.
func lossSince(before *protocol.Marker, m protocol.Marker, s Sighting) (protocol.Loss, protocol.Millis) {
	var started protocol.Millis
	// Where another Locker has written the new marker, nothing shows any longer whether a flush came after the start.
	mayBeFlushed := s.Flushed || m.ID != ""
	if restarted(before, s.Info) && !mayBeFlushed {
		started = startOf(s)
	}
	switch {
	case !promoted(before, s.Info):
		return protocol.Restart, started
	case restarted(before, s.Info) && !wasReplica(before, s):
		// A master that restarts from a snapshot gets a new parent too, and may lack long keys.
		return protocol.Promotion | protocol.Restart, started
	}
	return protocol.Promotion, 0
}

// wasReplica reports whether the server is certainly not the one that wrote the marker before, restarted: it has followed
// a master, or was running already when that marker was written.
func wasReplica(before *protocol.Marker, s Sighting) bool {
	return s.Info.Followed || between(before.Born, s.Now) < s.Info.Uptime-time.Second
}

// startOf returns the latest time at which the server can have started, or 0 if that may be now.
func startOf(s Sighting) protocol.Millis {
	// The uptime can be overstated by almost a second.
	start := s.Now - protocol.Millis((s.Info.Uptime - time.Second).Milliseconds())
	if start >= s.Now {
		return 0
	}
	return start
}
