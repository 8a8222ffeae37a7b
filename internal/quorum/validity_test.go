package quorum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestATTLIsFoundForAValidityWithinItsLimit(t *testing.T) {
	var sent time.Time
	ttl := TTLFor(time.Second, time.Minute, DefaultDriftFactor)
	assert.WithinRange(t, ValidUntil(sent, ttl, DefaultDriftFactor), sent.Add(time.Second), sent.Add(time.Second+time.Microsecond))
	assert.Equal(t, time.Minute, TTLFor(time.Hour, time.Minute, DefaultDriftFactor))
}

func TestEveryLeaseRenewsThreeTimesInAQuarantine(t *testing.T) {
	g := Guard{Quarantine: 9 * time.Second}
	assert.Equal(t, time.Second, g.RenewEvery(3*time.Second))
	assert.Equal(t, 3*time.Second, g.RenewEvery(time.Hour))
}
