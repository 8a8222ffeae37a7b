//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestRealServersStayUpAndKeepNoData(t *testing.T) {
	for mode, n := range map[string]int{"a single node": 1, "a quorum of 3 nodes": 3} {
		t.Run(mode, func(t *testing.T) {
			fleet := rig.Real(t, n)
			var out strings.Builder
			require.NoError(t, onServers(&out, "redis://"+strings.Join(fleet.Addrs(), ", redis://")+","))
			assert.Contains(t, out.String(), mode)
			assert.Contains(t, out.String(), soldOut)
			rig.Eventually(t, "only the library's lasting keys", func() bool { return len(fleet.Keys("")) == 0 })
		})
	}
}

func TestPasswordIsUsedAndNeverPrinted(t *testing.T) {
	server := rig.Start(t, "--requirepass", "hunter2")
	var out strings.Builder
	require.NoError(t, onServers(&out, "redis://:hunter2@"+server.Addr()))
	err := onServers(&out, "redis://:hunter3@"+server.Addr())
	require.ErrorIs(t, err, quorlock.ErrUnavailable)
	assert.NotContains(t, out.String()+err.Error(), "hunter")
}
