//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestSlotsAdmitThatManyCommandsAndNumberThem(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		start := func() *process { return c.script(`echo "slot=$QUORLOCK_SLOT $QUORLOCK_FENCE;"; cat`, "--slots", "3") }
		slotOf := func(p *process) string { return p.stdout.await(t, `slot=(\d+) \d+;`) }
		holders := map[string]*process{}
		for _, p := range []*process{start(), start(), start()} {
			holders[slotOf(p)] = p
		}
		require.Len(t, holders, 3)
		require.Subset(t, holders, []string{"0", "1", "2"})

		c.script("true", "-n", "--slots", "3").exits(exitBusy)
		_, err := fleet.Process().Semaphore("job", 3).TryLock(t.Context())
		assert.ErrorIs(t, err, quorlock.ErrLocked, "the library's semaphore is the same")
		waiter := start()
		holders["1"].finish()
		assert.Equal(t, "1", slotOf(waiter))
	})
}

func TestSlotOfAnOuterRunIsNotInherited(t *testing.T) {
	_, c := onOne(t)
	p := c.script(`quorlock run inner -- sh -c 'echo ${QUORLOCK_SLOT-none}'`, "--slots", "1").exits(0)
	assert.Equal(t, "none\n", p.stdout.String())
}
