package quorum

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

func TestAKeyIsReclaimedOnlyInTheQuarantineOfALossThatCameAfterItsLastConfirmation(t *testing.T) {
	lost := protocol.Marker{ID: "new", Born: 1000, Loss: protocol.Restart}
	for _, g := range []Guard{oneServer, ofQuorum} {
		assert.Equal(t, protocol.Millis(11000), g.ReclaimUntil(&NodeState{Marker: lost}, "old"))
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: lost, Age: g.Quarantine}, "old"), "others may have had it")
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: lost}, "new"), "somebody removed it")
		assert.Zero(t, g.ReclaimUntil(&NodeState{Marker: protocol.Marker{ID: "new"}}, "old"), "nothing was lost")
	}
}

// ballotOf has a vote for each letter: T is a trusted node's yes, L that of a node that has lost its data, and - no answer.
func ballotOf(term Term, nodes string) Ballot {
	b := Ballot{Guard: ofQuorum, Term: term}
	for i, letter := range nodes {
		marker := protocol.Marker{ID: strconv.Itoa(i), Founded: true}
		if letter == 'L' {
			marker = protocol.Marker{ID: strconv.Itoa(i), Loss: protocol.Restart}
		}
		vote := Vote{Verdict: Yes, State: &NodeState{Marker: marker}}
		if letter == '-' {
			vote = Vote{Verdict: Unknown}
		}
		b.Votes = append(b.Votes, vote)
	}
	return b
}

func TestNodesThatHaveLostDataHelpOnlyWhenAllAgree(t *testing.T) {
	for nodes, want := range map[string]struct{ acquire, renewal Outcome }{
		"TT-": {Won, Won},
		"TL-": {Lost, Lost},
		"LL-": {Lost, Lost},
		"TLL": {Lost, Won},
		"LLL": {Lost, Won},
	} {
		acquire, renewal := ballotOf(Term{Acquire: true, TTL: time.Second}, nodes), ballotOf(Term{TTL: time.Second}, nodes)
		assert.Equal(t, want.acquire, acquire.Count().Outcome(), nodes)
		assert.Equal(t, want.renewal, renewal.Count().Outcome(), nodes)
	}
}

func TestAFenceIsSettledOnlyWhenATrustedMajorityOrAllNodesHaveIt(t *testing.T) {
	for _, c := range []struct {
		nodes    string
		counters []int64
		fence    int64
		settled  bool
	}{
		{"TTT", []int64{7, 7, 5}, 7, true},
		{"TTT", []int64{7, 5, 5}, 7, false},
		{"TLT", []int64{7, 7, 5}, 7, false},
		{"TLL", []int64{7, 7, 7}, 7, true},
		{"TLT", []int64{7, 7, 0}, 0, false},
	} {
		fence, settled := DecideFence(ballotOf(Term{Acquire: true, TTL: time.Second}, c.nodes), c.counters)
		assert.Equal(t, c.fence, fence, "%v", c)
		assert.Equal(t, c.settled, settled, "%v", c)
	}
}
