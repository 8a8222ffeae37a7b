package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/locktest"
)

func TestDeclinedChargeIsTriedAgainAndASuccessfulOneIsNot(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Equal(t, `request 1: the card was declined
request 2: charged
request 3: this request has been made already
`, out.String())
}

func TestChargeWithAnUnknownOutcomeIsNotTriedAgain(t *testing.T) {
	locker := locktest.New(t)
	timeout := func(context.Context) error { return context.DeadlineExceeded }
	assert.ErrorIs(t, chargeOnce(t.Context(), locker, "a", timeout), context.DeadlineExceeded)
	assert.ErrorIs(t, chargeOnce(t.Context(), locker, "a", timeout), errDuplicate)
	assert.ErrorIs(t, chargeOnce(t.Context(), locker, "b", timeout), context.DeadlineExceeded)
}
