package redlock

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// naiveWin is the three ways to win, for a vote with every answer in.
func naiveWin(answers []node.Answer, acquire bool, quarantine time.Duration) bool {
	granted, trusted := map[string]bool{}, map[string]bool{}
	firstUse := acquire
	for _, a := range answers {
		if a.Verdict == node.Unknown {
			continue
		}
		firstUse = firstUse && a.Verdict == node.Yes && !a.Marker.Founded && a.Marker.Age < 10*time.Second
		if a.Verdict == node.Yes {
			granted[a.Marker.ID] = true
			if a.Marker.Founded || a.Marker.Age >= quarantine {
				trusted[a.Marker.ID] = true
			}
		}
	}
	return 2*len(trusted) > len(answers) || len(granted) == len(answers) || firstUse && 2*len(granted) > len(answers)
}

func TestAnEarlyDecisionAgreesWithTheFullCount(t *testing.T) {
	const quarantine = 30 * time.Second
	random := rand.New(rand.NewPCG(3, 4))
	wins := 0
	for range 50_000 {
		final := make([]node.Answer, 1+random.IntN(6))
		for i := range final {
			final[i].Verdict = []node.Verdict{node.Yes, node.Yes, node.Yes, node.No, node.Unknown}[random.IntN(5)]
			if final[i].Verdict == node.Unknown {
				continue
			}
			age := []time.Duration{0, 0, 0, 20 * time.Second, quarantine}[random.IntN(5)]
			final[i].Marker = &node.Marker{ID: strconv.Itoa(i), Age: age, Founded: random.IntN(5) == 0}
			if i > 0 && final[0].Marker != nil && random.IntN(10) == 0 {
				final[i].Marker = final[0].Marker // the same server again
			}
		}
		acquire := random.IntN(2) == 0
		want := vote.Lost
		if naiveWin(final, acquire, quarantine) {
			want = vote.Won
			wins++
		}

		q := &quorum{history: newHistory(len(final))}
		b := vote.Ballot{Answers: make([]node.Answer, len(final)), Acquire: acquire, Quarantine: quarantine}
		for step, i := range random.Perm(len(final)) {
			b.Answers[i] = final[i]
			if got, _ := q.Count(b); got != vote.Open || step == len(final)-1 {
				require.Equal(t, want, got)
			}
		}
	}
	require.Greater(t, wins, 10_000)
}
