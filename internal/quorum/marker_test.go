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
