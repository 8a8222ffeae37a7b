package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const soldOut = "ok: sold 100 of 100, none twice\n"

func TestStockAddsUpWhileTwoNodesGoDown(t *testing.T) {
	var out strings.Builder
	require.NoError(t, onEmbedded(&out))
	assert.Contains(t, out.String(), "a quorum of 5 nodes")
	assert.Equal(t, 2, strings.Count(out.String(), "goes down"))
	assert.Contains(t, out.String(), soldOut)
}

func TestBadURLsAreRefusedWithoutQuotingThem(t *testing.T) {
	for _, urls := range []string{
		"", " , ", "hunter2", "http://:hunter2@127.0.0.1", "redis://:hunter2%zz@127.0.0.1", "redis://:hunter2/x@127.0.0.1",
		"redis://:hunter2,x@127.0.0.1", "redis://:hunter2#x@127.0.0.1",
	} {
		err := onServers(io.Discard, urls)
		require.ErrorContains(t, err, "-redis: ", urls)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
