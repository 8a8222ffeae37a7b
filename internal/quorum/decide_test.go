package quorum

import (
	"strconv"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/protocol"
)

var (
	acquiring = Term{Acquire: true, TTL: time.Second}
	renewing  = Term{TTL: time.Second}
)

// ballotOf has a vote for each letter. A capital is a yes and a small letter a no, from a node that is trusted (T), has lost
// its data (L), has had a clock jump (J), is new (N), or is new and has been copied to (C). The other nodes have given no
// answer (-), may still answer (?), or may but are failing (!).
func ballotOf(term Term, nodes string) *Ballot {
	states := map[rune]NodeState{
		'T': {Marker: protocol.Marker{Founded: true}},
		'L': {Marker: protocol.Marker{Loss: protocol.Restart}},
		'J': {Marker: protocol.Marker{Founded: true}, Jumped: true},
		'N': {},
		'C': {Marker: protocol.Marker{Copy: protocol.Copied}},
	}
	silent := map[rune]Vote{'-': {Verdict: Unknown}, '?': {Verdict: Pending}, '!': {Verdict: Pending, Failing: true}}

	b := &Ballot{Guard: ofQuorum, Term: term}
	for i, letter := range nodes {
		vote := silent[letter]
		if state, answered := states[unicode.ToUpper(letter)]; answered {
			state.Marker.ID = strconv.Itoa(i)
			vote = Vote{Verdict: No, State: &state}
		}
		if unicode.IsUpper(letter) {
			vote.Verdict = Yes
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
		"TJJ": {Lost, Won},
	} {
		assert.Equal(t, want.acquire, ballotOf(acquiring, nodes).Count().Outcome(), nodes)
		assert.Equal(t, want.renewal, ballotOf(renewing, nodes).Count().Outcome(), nodes)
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
		fence, settled := DecideFence(*ballotOf(acquiring, c.nodes), c.counters)
		assert.Equal(t, c.fence, fence, "%v", c)
		assert.Equal(t, c.settled, settled, "%v", c)
	}
}

func TestAFirstUseNeedsEveryAnswerAndOnlyNewNodes(t *testing.T) {
	for nodes, want := range map[string]Outcome{
		"NN-":   Won,
		"NN?":   Open,
		"NNn":   Lost,
		"NL-":   Lost,
		"NT-":   Lost,
		"NC-":   Lost, // a later copy may overwrite the new node's grant
		"N---?": Lost,
	} {
		assert.Equal(t, want, ballotOf(acquiring, nodes).Count().Outcome(), nodes)
	}
	assert.True(t, ballotOf(acquiring, "NN-").Count().Founds())
	assert.False(t, ballotOf(acquiring, "TNN").Count().Founds(), "the new ones may lack what the other has")

	alone := ballotOf(acquiring, "N")
	alone.Guard = oneServer
	assert.False(t, alone.Count().Founds(), "a new single server is trusted as it is")
}

func TestEachQuestionIsDecidedAsSoonAsThatIsCertain(t *testing.T) {
	for nodes, want := range map[string]struct{ attempt, renewal, release Result }{
		"TT?":   {Granted, Granted, Granted},
		"T??":   {Undecided, Undecided, Undecided},
		"tt?":   {Refused, Refused, Refused},
		"TL?":   {Undecided, Undecided, Granted},
		"nnn":   {Refused, Refused, Refused},
		"nn-":   {Refused, Refused, Refused},
		"Tt?":   {Undecided, Undecided, Undecided},
		"Tt!":   {Refused, Undecided, Granted},
		"Tt-":   {Refused, Unavailable, Granted},
		"T!!":   {Undecided, Undecided, Undecided},
		"t!!":   {Undecided, Undecided, Undecided},
		"t-?":   {Undecided, Undecided, Undecided},
		"T--":   {Unavailable, Unavailable, Unavailable},
		"tl!":   {Refused, Refused, Refused},
		"tl-":   {Unavailable, Refused, Refused},
		"TTt??": {Undecided, Undecided, Undecided},
	} {
		assert.Equal(t, want.attempt, DecideAttempt(ballotOf(acquiring, nodes).Count()), "an attempt: "+nodes)
		assert.Equal(t, want.renewal, DecideSupport(ballotOf(renewing, nodes).Count()), "a renewal: "+nodes)
		assert.Equal(t, want.release, DecideRelease(ballotOf(Term{}, nodes).Count()), "a release: "+nodes)
	}
}
