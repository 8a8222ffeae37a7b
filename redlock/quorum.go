package redlock

import (
	"fmt"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// firstUse is how young all markers must be for the nodes to pass as a new deployment.
const firstUse = 10 * time.Second

// quorum decides which yeses support a lease.
type quorum struct {
	nodes   []*node.Node
	floor   time.Duration // the shortest quarantine; 0 turns the guard off
	history *history
}

func (q *quorum) Quarantine(ttl time.Duration) time.Duration {
	if q.floor == 0 {
		return 0
	}
	return max(q.floor, ttl)
}

// Count lets a vote win in three ways.
//
//  1. A majority of trusted nodes says yes. One of them would remember any other lease.
//  2. All nodes say yes. Any other lease had a majority, and not all of that has lost its data.
//  3. First use, for an acquire only: a majority says yes, nobody says no, and all nodes that answer are brand new.
func (q *quorum) Count(b vote.Ballot) (outcome vote.Outcome, found bool) {
	yes, trusted, fresh := 0, 0, b.Acquire
	for i := range b.Len() {
		m := b.Marker(i)
		if m == nil {
			continue
		}
		fresh = fresh && !m.Founded && m.Age < firstUse
		if b.Verdict(i) == node.Yes && !repeats(b, i) {
			yes++
			if q.trusts(i, m, b.Quarantine) {
				trusted++
			}
		}
	}
	majority, pending := vote.Majority(b.Len()), b.With(node.Pending)
	byTrust := vote.Tally(majority, trusted, pending)
	if byTrust == vote.Won {
		return vote.Won, false
	}

	// A Locker that has seen nodes lose data knows that they are not new.
	restarted := q.history.restarted(b.Quarantine)
	fresh = fresh && restarted == 0
	byAll, byFirstUse := vote.Lost, vote.Lost
	if restarted < majority {
		byAll = vote.Tally(b.Len(), yes, pending)
	}
	if fresh && b.With(node.No) == 0 {
		// It needs every answer, as the one still missing may be the node that remembers.
		if byFirstUse = vote.Tally(majority, yes, pending); byFirstUse == vote.Won && pending > 0 {
			byFirstUse = vote.Open
		}
	}
	switch {
	case byAll == vote.Won || byFirstUse == vote.Won:
		return vote.Won, fresh
	case byTrust == vote.Open || byAll == vote.Open || byFirstUse == vote.Open:
		return vote.Open, false
	}
	return vote.Lost, false
}

// trusts reports whether node i has kept its data for as long as any lease can last, or since the deployment began.
func (q *quorum) trusts(i int, m *node.Marker, quarantine time.Duration) bool {
	return m.Age >= quarantine || m.Founded && !q.history.changed(i)
}

// repeats reports whether node i's yes comes from a server that has been counted already.
func repeats(b vote.Ballot, i int) bool {
	for j := range i {
		if m := b.Marker(j); m != nil && b.Verdict(j) == node.Yes && m.SameServer(b.Marker(i)) {
			return true
		}
	}
	return false
}

func (q *quorum) Doubt(b vote.Ballot, i int) error {
	m := b.Marker(i)
	if q.trusts(i, m, b.Quarantine) {
		return nil
	}
	return fmt.Errorf("recovering from a start or a loss of data, in quarantine for another %v",
		(b.Quarantine - m.Age).Round(time.Millisecond))
}

func (q *quorum) Check() error {
	if pair := q.history.twins.Load(); pair != nil {
		return fmt.Errorf("%s and %s are the same server", q.nodes[pair[0]].Addr(), q.nodes[pair[1]].Addr())
	}
	return nil
}
