package held

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/config"
)

func TestTheLimitOnLeasesFallsWithTheNodesOnlyAboveThree(t *testing.T) {
	cfg := config.Defaults()
	limit := func(nodes int) int64 { return fullLoad / NewKeeper(nodes, cfg.Capacity, nil).loadOf(cfg, cfg.TTL) }
	assert.InDelta(t, 178_000, limit(1), 1000)
	assert.Equal(t, limit(1), limit(3))
	assert.InDelta(t, 107_000, limit(5), 1000)
}
