package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

func TestEveryCallIsMadeWithinTheLimit(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Regexp(t, "^24 calls, at most [1-4] at a time\n$", out.String())
}

func TestTheLimitCanBeReachedButNotPassed(t *testing.T) {
	locker, depth := locktest.New(t), 0
	var call func(context.Context) error
	call = func(context.Context) error {
		if depth++; depth < limit {
			return callVendor(t.Context(), locker, call)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		return callVendor(ctx, locker, call)
	}
	err := callVendor(t.Context(), locker, call)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotErrorIs(t, err, quorlock.ErrInvalid)
	assert.Equal(t, limit, depth)
}
