package quorum

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/protocol"
)

// naiveWin is the three ways to win, for a vote with every answer in.
func naiveWin(votes []Vote, acquire bool, quarantine time.Duration) bool {
	granted, trusted, suspects := map[string]bool{}, map[string]bool{}, 0
	firstUse := acquire
	for _, v := range votes {
		if v.Verdict == Unknown {
			continue
		}
		m, age := v.State.Marker, v.State.Age
		trusts := m.Founded || m.Copy == protocol.Copied || m.Copy == protocol.PartlyCopied && age >= quarantine
		if m.Loss != protocol.NoLoss && !trusts {
			suspects++
		}
		firstUse = firstUse && v.Verdict == Yes && !m.Founded && age < 10*time.Second && suspects == 0
		if v.Verdict == Yes {
			granted[m.ID] = true
			if trusts {
				trusted[m.ID] = true
			}
		}
	}
	byAll := len(granted) == len(votes) && (!acquire || 2*suspects <= len(votes))
	return 2*len(trusted) > len(votes) || byAll || firstUse && 2*len(granted) > len(votes)
}

func TestAnEarlyDecisionAgreesWithTheFullCount(t *testing.T) {
	const quarantine = 30 * time.Second
	random := rand.New(rand.NewPCG(3, 4))
	wins := 0
	for range 50_000 {
		final := make([]Vote, 1+random.IntN(6))
		for i := range final {
			final[i].Verdict = []Verdict{Yes, Yes, Yes, No, Unknown}[random.IntN(5)]
			if final[i].Verdict == Unknown {
				continue
			}
			state := &NodeState{Age: []time.Duration{0, 0, 0, 20 * time.Second, quarantine}[random.IntN(5)]}
			state.Marker = protocol.Marker{ID: strconv.Itoa(i), Founded: random.IntN(5) == 0}
			if !state.Marker.Founded && random.IntN(4) == 0 {
				state.Marker.Loss = protocol.Restart
			}
			if state.Age == quarantine {
				state.Marker.Copy = protocol.Copy(random.IntN(3))
			}
			final[i].State = state
			if i > 0 && final[0].State != nil && random.IntN(10) == 0 {
				final[i].State = final[0].State // the same server again
			}
		}
		acquire := random.IntN(2) == 0
		want := Lost
		if naiveWin(final, acquire, quarantine) {
			want = Won
			wins++
		}

		b := Ballot{Guard: Guard{Quarantine: quarantine}, Term: Term{Acquire: acquire}, Votes: make([]Vote, len(final))}
		for step, i := range random.Perm(len(final)) {
			b.Votes[i] = final[i]
			if got := b.Count().Outcome(); got != Open || step == len(final)-1 {
				require.Equal(t, want, got)
			}
		}
	}
	require.Greater(t, wins, 10_000)
}
