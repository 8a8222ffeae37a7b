package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/locktest"
)

func TestEachMinuteRunsOnOneReplica(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	var minutes []string
	for _, match := range regexp.MustCompile(`(\S+): replica \d runs`).FindAllStringSubmatch(out.String(), -1) {
		minutes = append(minutes, match[1])
	}
	assert.Len(t, minutes, 3)
	assert.Len(t, slices.Compact(minutes), 3)
	assert.Equal(t, 6, strings.Count(out.String(), "skips"))
}

func TestLateReplicaDoesNotRunTheJobAgain(t *testing.T) {
	locker, due, runs := locktest.New(t), time.Now(), 0
	job := func(context.Context) error {
		runs++
		return nil
	}
	require.NoError(t, runOnce(t.Context(), locker, due, job))
	require.NoError(t, runOnce(t.Context(), locker, due.In(time.FixedZone("east", 3600)), job))
	require.ErrorIs(t, runOnce(t.Context(), locker, due.Add(-minHold), job), errLate)
	assert.Equal(t, 1, runs)
}
