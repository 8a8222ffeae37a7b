package node

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// batch is one pipeline: plain SETs, then one script for all the rest, so that the marker is read after the writes and
// on their connection. A worker reuses its batch.
type batch struct {
	link   *link
	ops    []*Op
	behind opList // ops on keys of this batch; guarded by link.mu
	leads  bool   // smaller batches wait for it, until the next sweep; guarded by link.mu
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan bool
	parked time.Time

	results []result // one for each op
	cmds    []redis.Cmder
	shared  scriptCall
	own     []*scriptCall // for ops that cannot share a script
	probe   bool          // the link was failing when it left
	sent    bool
	fault   error // why the server did not answer
}

// result is what became of one op.
type result struct {
	Answer
	op        *Op
	err       error
	set       *redis.Cmd // if it went as a plain SET
	entered   bool       // its seat counts a write
	contended bool
	heard     hearing
	redo      bool // it goes into the next batch instead of being answered
	forward   func() *link
	late      bool // the sweep has answered it
}

// send makes the round trip and fills in the results.
func (b *batch) send() {
	b.sent, b.fault, b.probe = false, nil, b.link.failing.Load()
	for _, op := range b.ops {
		b.results = append(b.results, result{op: op})
	}
	if c := b.link.node.cluster; c != nil && b.link == b.link.node.link {
		c.discover(b)
	} else if timeout, vouches := b.encode(); len(b.cmds) > 0 {
		wait := b.link.acks.request(b, timeout, vouches)
		b.link.server.Exec(b.ctx, timeout, b.cmds)
		b.sent = true
		b.decode()
		b.link.acks.judge(b, wait)
		b.link.setFault(b.fault)
	}
	for i := range b.results {
		b.conclude(&b.results[i])
	}
}

// encode builds the commands. It returns the longest timeout, and whether any op vouches for a lease.
func (b *batch) encode() (timeout time.Duration, vouches bool) {
	n := b.link.node
	for i := range b.results {
		r := &b.results[i]
		op := r.op
		plain := op.Kind == Acquire && op.Plain && !op.Shared && !op.scripted && !op.alone && !n.hot.has(op.hash)
		if !b.admit(r, plain) {
			continue
		}
		timeout, vouches = max(timeout, n.patience(op)), vouches || op.Kind.vouches()
		switch {
		case plain:
			r.set = redis.NewCmd(b.ctx, "set", op.Key, string(op.Value), "nx", "px", millis(op.TTL))
			b.cmds = append(b.cmds, r.set)
			b.shared.marker = true
		case op.alone || n.Cluster:
			call := &scriptCall{}
			call.add(r)
			b.own = append(b.own, call)
		default:
			b.shared.add(r)
		}
	}
	// An op is alone only when it is redone, which puts it ahead of the others on its key.
	for _, call := range b.own {
		if len(call.others) > 0 && call.others[0].op.asking {
			b.cmds = append(b.cmds, redis.NewCmd(b.ctx, "asking"))
		}
		b.cmds = append(b.cmds, call.build(b.ctx, n))
	}
	if b.shared.len() > 0 || b.shared.marker && n.markerKey != "" {
		b.cmds = append(b.cmds, b.shared.build(b.ctx, n))
	}
	return timeout, vouches
}

// patience is how long a reply to op is read for. After Close it ends with the op, so that no worker stays behind.
func (n *Node) patience(op *Op) time.Duration {
	if n.closed.Load() {
		return max(time.Until(op.deadline()), time.Millisecond)
	}
	return op.Timeout
}

// admit reports whether r's op is still worth sending, and answers it if not.
func (b *batch) admit(r *result, plain bool) bool {
	op := r.op
	switch {
	case op.needless() && b.probe:
		r.err = errSkipped
	case op.Kind == Release && op.Seat != nil && !op.Seat.written():
		r.Verdict = No
	case !op.Kind.claims():
		return true
	case plain || op.Waiter == nil:
		r.entered = op.Seat.enter(0)
	default:
		// Registered before it is sent: a grant for an unknown owner is released as a stray.
		if r.entered = op.Seat.enter(seatQueued); r.entered {
			b.link.node.inbox.add(op)
		}
	}
	if !r.entered && r.Verdict == Pending {
		r.err = errSkipped
	}
	return r.entered
}
