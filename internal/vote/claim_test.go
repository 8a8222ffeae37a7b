package vote

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/node"
)

// silent never answers, so that a test can answer for it.
type silent struct{ done <-chan struct{} }

func (silent) Addr() string { return "silent" }

func (s silent) Exec(_ context.Context, _ time.Duration, cmds []redis.Cmder) {
	<-s.done
	for _, cmd := range cmds {
		cmd.SetErr(redis.ErrClosed)
	}
}

func (silent) Listen(context.Context, time.Duration, string, func(), func(string)) error { return nil }

var epoch = time.Now()

func ticketed(n int) node.Value { return node.NewValue(epoch.Add(time.Duration(n)*time.Second), "") }

func newClaim(t *testing.T, nodes int) *Claim {
	p := &Panel{Rules: Trusting{}}
	for i := range nodes {
		p.Nodes = append(p.Nodes, node.Over(silent{t.Context().Done()}, node.Config{Index: i}))
	}
	return p.NewClaim("job", false, ticketed(0), time.Hour)
}

func attempt(c *Claim) *Round { return c.Attempt(time.Hour, time.Hour, time.Hour, false) }

func refusal(rival node.Value) *node.Answer {
	return &node.Answer{Verdict: node.No, Detail: &node.Detail{Holder: rival}}
}

func TestGrantsForAReplacedTokenAreNotCounted(t *testing.T) {
	c := newClaim(t, 3)
	old := attempt(c).Value.Token()
	r := attempt(c)
	c.Granted(0, old, nil)
	c.Granted(1, r.Value.Token(), nil)
	assert.Equal(t, Undecided, r.Result())
	c.Granted(2, r.Value.Token(), nil)
	assert.Equal(t, Granted, r.Result())
}

func TestAGrantStandsWhenItsRefusalComesAfterIt(t *testing.T) {
	c := newClaim(t, 3)
	r := attempt(c)
	c.Granted(0, r.Value.Token(), nil)
	r.record(0, refusal(ticketed(-1)), true)
	r.record(1, refusal(ticketed(-1)), true)
	r.record(2, refusal(ticketed(-1)), true)
	assert.Equal(t, Refused, r.Result())
	c.Granted(1, r.Value.Token(), nil)
	assert.Equal(t, Granted, r.Result())
}

func TestASplitVoteIsSettledOnlyByRivalsThatKeepTheCallerOut(t *testing.T) {
	early, late, later := ticketed(-1).Token(), ticketed(1).Token(), ticketed(2).Token()
	for name, c := range map[string]struct {
		rivals           [3]node.Value
		settled, outdone bool
	}{
		"later callers":           {[3]node.Value{late, late, later}, false, false},
		"a later caller that won": {[3]node.Value{late, late, late}, true, false},
		"one earlier caller":      {[3]node.Value{early, late, later}, false, true},
		"earlier and foreign":     {[3]node.Value{early, "theirs", ""}, true, true},
	} {
		r := attempt(newClaim(t, 5))
		for i, rival := range c.rivals {
			r.record(i, refusal(rival), true)
		}
		s := r.Standing()
		assert.Equal(t, Refused, s.Result, name)
		assert.Equal(t, [2]bool{c.settled, c.outdone}, [2]bool{s.Settled, s.Outdone}, name)
	}
}
