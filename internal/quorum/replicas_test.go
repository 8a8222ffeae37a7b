package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

func TestAReplicaThatHasGoneIsNeededUntilTheGraceEnds(t *testing.T) {
	m := protocol.Marker{ID: "id"}
	for _, look := range []struct {
		now            protocol.Millis
		online, needed int
	}{
		{10_000, 2, 2},
		{20_000, 1, 2},
		{24_999, 1, 2},
		{25_001, 1, 1},
		{30_000, 0, 1},
		{31_000, 1, 1}, // it is back, so its next fall has a whole grace
		{34_000, 0, 1},
		{38_000, 0, 1},
		{1000, 0, 1}, // the clock has gone back
		{6000, 0, 0},
	} {
		m = WithReplicas(m, Sighting{Now: look.now, Info: protocol.Info{Replicas: look.online}})
		assert.Equal(t, look.needed, m.Replicas, "%+v", look)
	}
}

func TestAMasterThatIsFirstUsedJustAfterItsReplicasWentHasAGraceToo(t *testing.T) {
	for name, c := range map[string]struct {
		marker protocol.Marker
		info   protocol.Info
		needed int
	}{
		"they have gone":      {protocol.Marker{}, protocol.Info{HadReplicas: true}, 1},
		"it never had any":    {protocol.Marker{}, protocol.Info{}, 0},
		"it was one itself":   {protocol.Marker{}, protocol.Info{HadReplicas: true, Parent: "parent"}, 0},
		"one is loading":      {protocol.Marker{}, protocol.Info{HadReplicas: true, Silent: 1}, 0},
		"its grace is over":   {protocol.Marker{ID: "id"}, protocol.Info{HadReplicas: true}, 0},
		"it has a quarantine": {protocol.Marker{Loss: protocol.Restart}, protocol.Info{HadReplicas: true}, 0},
	} {
		assert.Equal(t, c.needed, WithReplicas(c.marker, Sighting{Now: aDay, Info: c.info}).Replicas, name)
	}
}

func TestAPromotionIsARestartTooUnlessTheOldMasterWaitedForItsReplicas(t *testing.T) {
	fresh := protocol.Marker{Loss: protocol.Promotion, Started: 1}
	for name, found := range map[string]*protocol.Marker{
		"no marker came": nil, "it counted none": {}, "one was leaving": {Replicas: 2, Fell: 1},
	} {
		want := protocol.Marker{Loss: protocol.Promotion | protocol.Restart}
		assert.Equal(t, want, WithReplicas(fresh, Sighting{Found: found}), name)
	}
	assert.Equal(t, fresh, WithReplicas(fresh, Sighting{Found: &protocol.Marker{Replicas: 1}}))

	written := protocol.Marker{ID: "id", Loss: protocol.Promotion}
	assert.Equal(t, written, WithReplicas(written, Sighting{Found: &written}), "it counts the new master's replicas")
}

func TestAShortKeyNeedsOneReplicaAndALongOneAll(t *testing.T) {
	three := protocol.Marker{Replicas: 3}
	assert.Equal(t, 1, oneServer.AcksNeeded(three, oneServer.Quarantine))
	assert.Equal(t, 3, oneServer.AcksNeeded(three, oneServer.Quarantine+1))
	assert.Equal(t, 1, Guard{}.AcksNeeded(three, time.Hour), "without a quarantine no key is long")
	assert.Zero(t, oneServer.AcksNeeded(protocol.Marker{}, time.Second))
}
