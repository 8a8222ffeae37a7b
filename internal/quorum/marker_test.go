package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

const aDay = protocol.Millis(24 * time.Hour / time.Millisecond)

var (
	oneServer = Guard{Quarantine: 10 * time.Second, Single: true}
	ofQuorum  = Guard{Quarantine: 10 * time.Second}
)

// seen is a look, a day after its marker was written, at a server that has been up for an hour.
func seen(found, known *protocol.Marker, run, parent string) Sighting {
	info := protocol.Info{Run: run, Parent: parent, Uptime: time.Hour, Followed: parent != ""}
	return Sighting{Now: aDay, Info: info, Found: found, Known: known, Silence: time.Hour}
}

func TestAMarkerRecordsEveryLossThatCanBeSeen(t *testing.T) {
	old := &protocol.Marker{ID: "old", Run: "run", Founded: true}
	anonymous := &protocol.Marker{ID: "old"}
	promoted := &protocol.Marker{ID: "old", Run: "run", Parent: "parent"}
	format1 := &protocol.Marker{ID: "old", Run: "run", Format1: true}
	for name, c := range map[string]struct {
		sighting Sighting
		loss     protocol.Loss
		id       string
	}{
		"a new server":                   {seen(nil, nil, "run", ""), protocol.NoLoss, ""},
		"no change":                      {seen(old, old, "run", ""), protocol.NoLoss, "old"},
		"a known marker has gone":        {seen(nil, old, "run", ""), protocol.Restart, ""},
		"another run":                    {seen(old, nil, "next", ""), protocol.Restart, ""},
		"a promotion":                    {seen(old, nil, "next", "parent"), protocol.Promotion, ""},
		"a promotion in the same run":    {seen(old, nil, "run", "parent"), protocol.Promotion, ""},
		"a promotion without any run id": {seen(anonymous, nil, "", "parent"), protocol.Promotion, ""},
		"a writer that saw no INFO":      {seen(anonymous, nil, "run", "parent"), protocol.NoLoss, "old"},
		"a reader that sees no INFO":     {seen(old, old, "", ""), protocol.NoLoss, "old"},
		"a promotion before the marker":  {seen(promoted, nil, "run", "parent"), protocol.NoLoss, "old"},
		"the parent is forgotten":        {seen(promoted, nil, "run", ""), protocol.NoLoss, "old"},
		"format 1 in the same run":       {seen(format1, nil, "run", "parent"), protocol.NoLoss, "old"},
		"format 1 and a promotion":       {seen(format1, nil, "next", "parent"), protocol.Promotion, ""},
	} {
		next := ofQuorum.NextMarker(c.sighting)
		assert.Equal(t, c.loss, next.Loss, name)
		assert.Equal(t, c.id, next.ID, name)
	}
}

func TestAnotherMarkerThanTheKnownOneIsLostButKeepsItsIdentity(t *testing.T) {
	found := protocol.Marker{ID: "new", Born: 5, Run: "run", Founded: true, Copy: protocol.Copied}
	want := found
	want.Founded = false
	want.Loss = protocol.Restart
	assert.Equal(t, want, ofQuorum.NextMarker(seen(&found, &protocol.Marker{ID: "old", Run: "run"}, "run", "")))
}

// waitAfter returns how long a single server takes no short lock, just after a sighting has given it a new marker.
func waitAfter(s Sighting) time.Duration {
	marker := oneServer.NextMarker(s)
	marker.Born = s.Now
	return oneServer.Wait(&NodeState{Marker: marker}, Term{Acquire: true, TTL: time.Second})
}

func TestOnlyARestartThatNobodyWasWatchingCountsFromTheServersStart(t *testing.T) {
	old := &protocol.Marker{ID: "old", Run: "run"}
	assert.Zero(t, waitAfter(seen(old, old, "next", "")))
	assert.Equal(t, oneServer.Quarantine+ReplicaGrace, waitAfter(seen(old, old, "next", "parent")))

	// Another Locker has found the server empty, maybe long after its start.
	written := &protocol.Marker{ID: "new", Born: aDay, Run: "next"}
	assert.Equal(t, oneServer.Quarantine, waitAfter(seen(written, old, "next", "")))

	lately := seen(old, old, "next", "")
	lately.Silence = time.Second
	assert.Equal(t, oneServer.Quarantine, waitAfter(lately))
}

func TestAPromotionDoesNotEndTheWaitAfterARestart(t *testing.T) {
	restarted := &protocol.Marker{ID: "old", Run: "run", Loss: protocol.Restart, Born: aDay - 20_000}
	marker := oneServer.NextMarker(seen(restarted, restarted, "next", "parent"))
	marker.Born = aDay
	wait := func(ttl time.Duration) time.Duration {
		return oneServer.Wait(&NodeState{Marker: marker}, Term{Acquire: true, TTL: ttl})
	}
	assert.Equal(t, 40*time.Second+ReplicaGrace, wait(time.Minute))
	assert.Equal(t, oneServer.Quarantine+ReplicaGrace, wait(time.Second))
}

func TestANewParentIsARestartTooWhereTheServerMayHaveLoadedASnapshot(t *testing.T) {
	loss := func(markerAge time.Duration, run string) protocol.Loss {
		s := seen(&protocol.Marker{ID: "old", Run: "run", Born: aDay - protocol.Millis(markerAge.Milliseconds())}, nil, run, "parent")
		s.Info.Followed = false
		return oneServer.NextMarker(s).Loss
	}
	assert.Equal(t, protocol.Promotion|protocol.Restart, loss(2*time.Hour, "next"))
	assert.Equal(t, protocol.Promotion, loss(time.Minute, "next"), "it ran beside the marker's writer")
	assert.Equal(t, protocol.Promotion, loss(2*time.Hour, "run"), "it has not restarted")
}

func TestAServersStartDatesItsLossOnlyIfNothingLaterCanHaveCausedIt(t *testing.T) {
	const start = aDay - 3_599_000
	old := &protocol.Marker{ID: "old", Run: "run"}
	for name, c := range map[string]struct {
		change  func(*Sighting)
		started protocol.Millis
	}{
		"a restart":                {func(*Sighting) {}, start},
		"seen by a new process":    {func(s *Sighting) { s.Found, s.Known, s.Silence = old, nil, 0 }, start},
		"a flush after it":         {func(s *Sighting) { s.Flushed = true }, 0},
		"no restart":               {func(s *Sighting) { s.Info.Run = "run" }, 0},
		"a start that may be now":  {func(s *Sighting) { s.Info.Uptime = 0 }, 0},
		"it answered a moment ago": {func(s *Sighting) { s.Silence = time.Second }, 0},
	} {
		s := seen(nil, old, "next", "")
		c.change(&s)
		assert.Equal(t, c.started, oneServer.NextMarker(s).Started, name)
	}
}

func TestANewMarkerTakesOverAnUnfinishedQuarantine(t *testing.T) {
	promoted := &protocol.Marker{ID: "old", Run: "run", Loss: protocol.Promotion, Born: aDay - 1000}
	next := oneServer.NextMarker(seen(promoted, nil, "next", ""))
	assert.Equal(t, protocol.Promotion|protocol.Restart, next.Loss)
	assert.Zero(t, next.Started)

	promoted.Born = 0
	assert.Equal(t, protocol.Restart, oneServer.NextMarker(seen(promoted, nil, "next", "")).Loss)
}

func TestAMarkerLearnsWhatItsWriterCouldNotKnow(t *testing.T) {
	type marker = protocol.Marker
	for name, c := range map[string]struct{ found, want marker }{
		"born in the future":           {marker{Born: 2 * aDay, Run: "run", Parent: "parent"}, marker{Born: aDay, Run: "run", Parent: "parent"}},
		"written without INFO":         {marker{}, marker{Run: "run", Parent: "parent"}},
		"format 1, founded":            {marker{Format1: true, Run: "run", Founded: true}, marker{Run: "run", Parent: "parent", Founded: true}},
		"format 1, young":              {marker{Format1: true, Run: "run", Born: aDay}, marker{Run: "run", Parent: "parent", Born: aDay}},
		"format 1, trusted by its age": {marker{Format1: true, Run: "run"}, marker{Run: "run", Parent: "parent", Copy: protocol.PartlyCopied}},
	} {
		assert.Equal(t, c.want, ofQuorum.NextMarker(seen(&c.found, nil, "run", "parent")), name)
	}
}
