package vote

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Status is what a majority of nodes say about a name. The root package documents the fields.
type Status struct {
	Held    bool
	Holder  string
	TTL     time.Duration
	Readers int
	Waiters int
	Name    string
	ID      string
	Since   time.Time
	Kept    bool
}

// Waiter is one entry of a queue. The root package documents the fields.
type Waiter struct {
	Holder  string
	Since   time.Time
	Shared  bool
	Callers int
}

// read asks every node about a key.
func (n *Nodes) read(kind node.Kind, key string, timeouts Timeouts) *Round {
	r := n.newRound(kind, quorum.DecideSurvey, timeouts)
	r.Key = key
	return r.send(nil)
}

func (n *Nodes) inspect(call Call, name string) ([]node.Answer, error) {
	r := n.read(node.Inspect, n.Key(name), call.Timeouts)
	err := call.complete(r)
	return r.snapshot(), err
}

// Inspect reports on name, and changes nothing.
func (n *Nodes) Inspect(call Call, name string) (Status, error) {
	answers, err := n.inspect(call, name)
	if err != nil {
		return Status{}, err
	}
	return statusOf(name, answers), nil
}

func statusOf(name string, answers []node.Answer) Status {
	var answered, held []*protocol.Detail
	for _, a := range answers {
		if a.Detail != nil {
			answered = append(answered, a.Detail)
		}
		if a.Verdict == quorum.Yes {
			held = append(held, a.Detail)
		}
	}
	majority := quorum.Majority(len(answers))
	s := Status{Name: name, Held: len(held) >= majority}
	s.Waiters = agreed(answered, majority, func(d *protocol.Detail) int { return len(d.Waiters) })
	if !s.Held {
		return s
	}
	s.TTL = agreed(held, majority, func(d *protocol.Detail) time.Duration { return d.Left })
	s.Readers = agreed(held, majority, func(d *protocol.Detail) int { return d.Readers })
	holder := majorityHolder(answers)
	if holder != "" {
		s.ID = holder.ID()
		s.Kept = holder.IsKept() && s.Readers <= 1
	}
	if holder.Ours() {
		s.Holder = holder.Holder()
		s.Since = holder.Sent()
	}
	return s
}

// agreed returns the largest value that a majority reaches.
func agreed[T cmp.Ordered](details []*protocol.Detail, majority int, of func(*protocol.Detail) T) T {
	slices.SortFunc(details, func(a, b *protocol.Detail) int { return cmp.Compare(of(b), of(a)) })
	return of(details[majority-1])
}

// majorityHolder returns who has the key on a majority of the nodes, or "".
func majorityHolder(answers []node.Answer) protocol.Value {
	for _, a := range answers {
		if a.Verdict == quorum.Yes && seenOn(answers, a.Detail.Holder) >= quorum.Majority(len(answers)) {
			return a.Detail.Holder
		}
	}
	return ""
}

// Queue returns the waiters for name that a majority of nodes have, in order.
func (n *Nodes) Queue(call Call, name string) ([]Waiter, error) {
	answers, err := n.inspect(call, name)
	if err != nil {
		return nil, err
	}
	seen := map[protocol.Value]int{}
	var entries []protocol.Waiter
	for _, a := range answers {
		for i := 0; a.Detail != nil && i < len(a.Detail.Waiters); i++ {
			entry := a.Detail.Waiters[i]
			seen[entry.Value.Owner()]++
			if seen[entry.Value.Owner()] == quorum.Majority(len(answers)) {
				entries = append(entries, entry)
			}
		}
	}
	slices.SortFunc(entries, func(a, b protocol.Waiter) int { return cmp.Compare(a.Value, b.Value) })
	var waiters []Waiter
	for _, e := range entries {
		waiters = append(waiters, Waiter{Holder: e.Value.Holder(), Since: e.Value.Ticket(), Shared: e.Shared, Callers: e.Callers})
	}
	return waiters, nil
}

// Free returns the indexes of the names that a majority of nodes have no key for.
func (n *Nodes) Free(call Call, names []string) (free []int, err error) {
	rounds := make([]*Round, len(names))
	for i, name := range names {
		rounds[i] = n.newRound(node.Exists, quorum.DecideRelease, call.Timeouts)
		rounds[i].Key = n.Key(name)
		rounds[i].send(nil)
	}
	for i, r := range rounds {
		if err := call.complete(r); err != nil {
			return nil, err
		}
		if r.Result() == quorum.Refused {
			free = append(free, i)
		}
	}
	return free, nil
}
