package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachShardHasOneWorkerAndTheSpareTakesOver(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	var workers, claimed []string
	for _, match := range regexp.MustCompile(`worker (\d) has (\S+)`).FindAllStringSubmatch(out.String(), -1) {
		workers, claimed = append(workers, match[1]), append(claimed, match[2])
	}
	require.ElementsMatch(t, []string{"1", "2", "3", "4"}, workers)
	assert.ElementsMatch(t, shards, claimed[:3])
	assert.Equal(t, claimed[2], claimed[3], "the shard of the worker that left")
}
