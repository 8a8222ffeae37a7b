package quorum

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUnknownPolicyMayEvictAnything(t *testing.T) {
	for policy, want := range map[string]Eviction{
		"": EvictsNothing, "noeviction": EvictsNothing, "volatile-ttl": EvictsLocks, "allkeys-lfu": EvictsAnything, "cache": EvictsAnything,
	} {
		assert.Equal(t, want, EvictionOf(policy), policy)
	}
}
