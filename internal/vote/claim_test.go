package vote

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// silent never answers, so that a test can answer for it.
type silent struct {
	driver.Node
	addr string
	done <-chan struct{}
}

func (s silent) Addr() string { return s.addr }

func (s silent) Dial(context.Context) (driver.Conn, error) {
	<-s.done
	return nil, driver.ErrClosed
}

var epoch = time.Now()

func ticketed(n int) protocol.Value {
	return protocol.NewValue(epoch.Add(time.Duration(n)*time.Second), 1, "")
}

func newClaim(t *testing.T, count int) *Claim {
	var servers []driver.Node
	for i := range count {
		servers = append(servers, silent{addr: strconv.Itoa(i), done: t.Context().Done()})
	}
	nodes, err := Open(servers, Config{Guard: quorum.Guard{Quarantine: time.Hour}})
	require.NoError(t, err)
	return nodes.NewClaim("job", false, epoch, "")
}

func attemptFor(c *Claim, ttl time.Duration) *Round {
	return c.Attempt(Attempt{Term: Term{TTL: ttl, KeyLife: ttl}, Life: time.Hour, Timeouts: Timeouts{Usual: time.Hour}})
}

func attempt(c *Claim) *Round { return attemptFor(c, time.Hour) }

func trusted(i int) *quorum.NodeState {
	return &quorum.NodeState{Marker: protocol.Marker{ID: strconv.Itoa(i), Founded: true}}
}

func refuse(r *Round, i int, rival protocol.Value) {
	r.Answer(i, node.Answer{Verdict: quorum.No, State: trusted(i), Detail: &protocol.Detail{Holder: rival}})
}

func TestAGrantOfALongKeyOnlyWakesItsWaiter(t *testing.T) {
	c := newClaim(t, 1)
	r := attemptFor(c, 2*time.Hour)
	refuse(r, 0, ticketed(-1))
	c.Granted(0, r.Value.Token(), trusted(0))
	assert.Equal(t, quorum.Refused, r.Result())
	assert.True(t, r.Standing().Woken)
}

func TestGrantsForAReplacedTokenAreNotCounted(t *testing.T) {
	c := newClaim(t, 3)
	old := attempt(c).Value.Token()
	r := attempt(c)
	c.Granted(0, old, trusted(0))
	c.Granted(1, r.Value.Token(), trusted(1))
	assert.Equal(t, quorum.Undecided, r.Result())
	c.Granted(2, r.Value.Token(), trusted(2))
	assert.Equal(t, quorum.Granted, r.Result())
}

func TestAGrantStandsWhenItsRefusalComesAfterIt(t *testing.T) {
	c := newClaim(t, 3)
	r := attempt(c)
	c.Granted(0, r.Value.Token(), trusted(0))
	refuse(r, 0, ticketed(-1))
	refuse(r, 1, ticketed(-1))
	refuse(r, 2, ticketed(-1))
	assert.Equal(t, quorum.Refused, r.Result())
	c.Granted(1, r.Value.Token(), trusted(1))
	assert.Equal(t, quorum.Granted, r.Result())
}

func TestASplitVoteIsSettledOnlyByRivalsThatKeepTheCallerOut(t *testing.T) {
	early, late, later := ticketed(-1).Token(), ticketed(1).Token(), ticketed(2).Token()
	for name, c := range map[string]struct {
		rivals           [3]protocol.Value
		settled, outdone bool
	}{
		"later callers":           {[3]protocol.Value{late, late, later}, false, false},
		"a later caller that won": {[3]protocol.Value{late, late, late}, true, false},
		"one earlier caller":      {[3]protocol.Value{early, late, later}, false, true},
		"earlier and foreign":     {[3]protocol.Value{early, "theirs", ""}, true, true},
	} {
		r := attempt(newClaim(t, 5))
		for i, rival := range c.rivals {
			refuse(r, i, rival)
		}
		s := r.Standing()
		assert.Equal(t, quorum.Refused, s.Result, name)
		assert.Equal(t, [2]bool{c.settled, c.outdone}, [2]bool{s.Settled, s.Outdone}, name)
	}
}

func TestAResumeYieldsOnlyToARivalThatHasWon(t *testing.T) {
	recovering := &quorum.NodeState{Marker: protocol.Marker{ID: "recovering", Loss: protocol.Restart}}
	for state, split := range map[*quorum.NodeState]bool{trusted(2): false, recovering: true} {
		c := newClaim(t, 3)
		c.nextValue(epoch)
		r, rival := c.round(node.Resume, decideResume, Term{TTL: time.Minute}, Timeouts{}), ticketed(1).Token()
		r.Answer(0, node.Answer{Verdict: quorum.Yes, State: trusted(0)})
		refuse(r, 1, rival)
		r.Answer(2, node.Answer{Verdict: quorum.No, State: state, Detail: &protocol.Detail{Holder: rival}})
		assert.Equal(t, split, r.isSplit(), state.Marker.ID)
	}
}

func TestAnAttemptAtALongKeyThatOutlastsTheQuarantineDoesNotWin(t *testing.T) {
	c := newClaim(t, 3)
	r := c.round(node.Acquire, quorum.DecideAttempt, Term{Acquire: true, KeyLife: 2 * time.Hour}, Timeouts{})
	r.Sent = time.Now().Add(-time.Hour)
	for i := range 3 {
		r.Answer(i, node.Answer{Verdict: quorum.Yes, State: trusted(i)})
	}
	assert.Equal(t, quorum.Unavailable, r.Result())
}
