package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachSecondRunsOnOneReplica(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	seconds := regexp.MustCompile(`\d\d:\d\d:\d\d`).FindAllString(out.String(), -1)
	assert.Len(t, slices.Compact(seconds), 3, out.String())
}
