package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/locktest"
)

func TestManyMissesComputeOnce(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Equal(t, "requests served: 30, computations: 1\n", out.String())
}

func TestNextCallerComputesAfterAFailure(t *testing.T) {
	cluster := locktest.NewCluster(t, 1)
	locker, err := cluster.Locker()
	require.NoError(t, err)
	failure := errors.New("the database is down")
	c := &cache{cluster.Clients()[0], locker, func(context.Context, string) (string, error) { return "", failure }}
	_, err = c.get(t.Context(), "report")
	require.ErrorIs(t, err, failure)

	c.compute = func(context.Context, string) (string, error) { return "42", nil }
	value, err := c.get(t.Context(), "report")
	require.NoError(t, err)
	assert.Equal(t, "42", value)
}
