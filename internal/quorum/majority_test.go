package quorum

import (
	"math/bits"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTallyIsDecidedExactlyWhenEveryEndingAgrees(t *testing.T) {
	for nodes := 1; nodes <= 9; nodes++ {
		need := Majority(nodes)
		require.Greater(t, 2*need, nodes, "two majorities overlap")
		for yes := range nodes + 1 {
			for pending := range nodes - yes + 1 {
				canWin, canLose := false, false
				for ending := range uint(1) << pending {
					wins := yes+bits.OnesCount(ending) >= need
					canWin, canLose = canWin || wins, canLose || !wins
				}
				want := map[[2]bool]Outcome{{true, true}: Open, {true, false}: Won, {false, true}: Lost}[[2]bool{canWin, canLose}]
				require.Equal(t, want, Tally(need, yes, pending), "%d nodes, %d yes, %d pending", nodes, yes, pending)
			}
		}
	}
}
