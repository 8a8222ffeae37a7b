package node

import (
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	retryEvery = 100 * time.Millisecond
	// A release that was confirmed is repeated only against a late write, which grows ever less likely. It waits for this
	// share of its age.
	repeatAfter = 8
	maxRetries  = 1 << 14 // releases kept for each node; the keys of any more just expire
)

// retries holds the releases that a node has not confirmed.
type retries struct {
	mu    sync.Mutex
	ops   []retry
	timer *time.Timer // nil while ops is empty
}

type retry struct {
	*Op
	due time.Time // zero for the next flush
}

// retryRelease sends a release again later, until the key would have expired, if it is unconfirmed or if a write that
// timed out could still arrive when it left.
func (n *Node) retryRelease(op *Op, a Answer, doubtful bool) {
	if op.Kind != Release || op.Trace.blank() {
		return
	}
	if a.Verdict == quorum.Unknown && Incurable(a.Fault.Err) || a.Verdict != quorum.Unknown && !doubtful {
		return
	}
	next := retry{Op: op.again(op.Sent)}
	if a.Verdict != quorum.Unknown {
		next.due = op.Sent.Add(op.age / repeatAfter)
	}
	n.keep(next)
}

func (n *Node) keep(r retry) {
	q := &n.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ops) >= maxRetries || n.closed.Load() {
		return
	}
	q.ops = append(q.ops, r)
	if q.timer == nil {
		q.timer = time.AfterFunc(retryEvery, n.flushRetries)
	}
}

func (n *Node) flushRetries() {
	q := &n.retries
	q.mu.Lock()
	ops := q.ops
	if q.timer != nil {
		q.timer.Stop()
	}
	q.ops, q.timer = nil, nil
	q.mu.Unlock()

	now := time.Now()
	for _, r := range ops {
		switch {
		case now.Sub(r.Sent) >= r.retryFor():
		case now.Before(r.due) && !n.closed.Load():
			n.keep(r)
		default:
			n.send(r.again(now), nil)
		}
	}
}

// retryFor is how long after Sent a release is worth repeating.
func (op *Op) retryFor() time.Duration { return op.TTL + op.Life }

// again returns a copy of a release, which nobody waits for, as if it were sent at the given time.
func (op *Op) again(sent time.Time) *Op {
	passed := sent.Sub(op.Sent)
	return &Op{Trace: op.Trace, hash: op.hash, age: op.age + passed, Request: &Request{
		Kind: Release, Shared: op.Shared, Key: op.Key, Value: op.Value,
		TTL: op.TTL, Life: op.Life - passed, Keep: max(op.Keep-passed, 0), Sent: sent, Timeouts: op.Timeouts,
	}}
}
