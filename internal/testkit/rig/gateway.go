//go:build unix

package rig

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/gateway"
)

// Gateway returns a gateway to shards that ends with the test.
func Gateway(t testing.TB, options gateway.Options, shards ...*Server) *gateway.Gateway {
	t.Helper()
	g, err := gateway.New(options, addrsOf(shards)...)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return g
}
