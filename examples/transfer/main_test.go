package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/locktest"
)

func TestEveryTransferCountsExceptTheStalledOne(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Contains(t, out.String(), "back: account:a has 120, account:b has 80, total 200")
	assert.Contains(t, out.String(), "refused: account:a has 113, account:b has 87, total 200")
}

func TestOverdraftAndTransferToSelfChangeNothing(t *testing.T) {
	locker, db := locktest.New(t), &bank{rows: map[string]row{"a": {balance: 5}, "b": {}}}
	assert.ErrorIs(t, transfer(t.Context(), locker, db, "a", "b", 6, func() {}), errFunds)
	assert.NoError(t, transfer(t.Context(), locker, db, "a", "a", 5, func() {}))
	assert.Equal(t, "a has 5, b has 0, total 5", db.String())
}

func TestReadShutsOutEarlierHolders(t *testing.T) {
	db := &bank{rows: map[string]row{"a": {balance: 5}, "b": {}}}
	_, err := db.read(1, "a", "b")
	require.NoError(t, err)
	_, err = db.read(2, "b")
	require.NoError(t, err)
	_, err = db.read(1, "a", "b")
	assert.ErrorIs(t, err, errStale)
	assert.ErrorIs(t, db.write(1, map[string]int{"a": 0, "b": 5}), errStale)
	assert.Equal(t, "a has 5, b has 0, total 5", db.String())
}
