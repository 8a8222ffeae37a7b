package node

import (
	"sync"
	"time"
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

// retryRelease sends a release again later, until the key would have expired, if it is unconfirmed or if it found
// nothing while a write that timed out may still be on its way.
func (n *Node) retryRelease(op *Op, a *Answer) {
	if op.Kind != Release || a.Verdict == Yes || op.Seat != nil && !op.Seat.written() {
		return
	}
	if a.Verdict == No && !op.Seat.is(seatDoubtful) || a.Verdict == Unknown && Incurable(a.Detail.Err) {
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
		if op = op.again(now); op.TTL > 0 {
			n.route(op.Key).submit(op, false)
		}
	}
}

// again returns a copy of a release, which nobody waits for, as if it were sent at the given time.
func (op *Op) again(sent time.Time) *Op {
	passed := sent.Sub(op.Sent)
	return &Op{Seat: op.Seat, hash: op.hash, Request: &Request{
		Kind: Release, Shared: op.Shared, Key: op.Key, Side: op.Side, Value: op.Value,
		TTL: op.TTL - passed, Keep: max(op.Keep-passed, 0), Sent: sent, Timeout: op.Timeout,
	}}
}
