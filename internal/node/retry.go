package node

import (
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	retryEvery = 100 * time.Millisecond
	maxRetries = 1 << 14 // releases kept for each node; the keys of any more just expire
)

// retries holds the releases that a node has not confirmed.
type retries struct {
	mu    sync.Mutex
	ops   []*Op
	timer *time.Timer // nil while ops is empty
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
	q := &n.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ops) >= maxRetries || n.closed.Load() {
		return
	}
	q.ops = append(q.ops, op.again(op.Sent))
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
	for _, op := range ops {
		if now.Sub(op.Sent) < op.retryFor() {
			n.send(op.again(now), nil)
		}
	}
}

// retryFor is how long after Sent a release is worth repeating.
func (op *Op) retryFor() time.Duration { return op.TTL + op.Life }

// again returns a copy of a release, which nobody waits for, as if it were sent at the given time.
func (op *Op) again(sent time.Time) *Op {
	passed := sent.Sub(op.Sent)
	return &Op{Trace: op.Trace, hash: op.hash, Request: &Request{
		Kind: Release, Shared: op.Shared, Key: op.Key, Value: op.Value,
		TTL: op.TTL, Life: op.Life - passed, Keep: max(op.Keep-passed, 0), Sent: sent, Timeouts: op.Timeouts,
	}}
}
