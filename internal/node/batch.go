package node

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxRedone bounds how often one op is sent again.
const maxRedone = 8

// batch is one pipeline: plain SETs, then one script for all the rest, so that the marker is read after the writes and
// on their connection. A worker reuses its batch.
type batch struct {
	link   *link
	ops    []*Op
	behind opList // ops on keys of this batch; guarded by link.mu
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

func (b *batch) decode() {
	for _, call := range b.own {
		_, _ = b.decodeCall(call)
	}
	var marker *Marker
	var markerErr error
	if b.shared.cmd != nil {
		marker, markerErr = b.decodeCall(&b.shared)
	}
	for i := range b.results {
		r := &b.results[i]
		if r.set == nil {
			continue
		}
		switch err := r.set.Err(); {
		case err == nil && b.link.node.markerKey == "":
			r.Verdict = Yes
		case err == nil:
			r.Verdict, r.Marker, r.err = Yes, marker, markerErr
		case errors.Is(err, redis.Nil):
			// The script says who has the key, which may be this very token, and queues.
			r.Verdict, r.contended, r.redo = No, true, true
			r.op.source = redis.HasErrorPrefix(markerErr, "NOSCRIPT")
		default:
			r.err = err
		}
	}
	for _, cmd := range b.cmds {
		if err := cmd.Err(); err != nil && !refused(err) {
			b.fault = err
			break
		}
	}
}

// decodeCall fills in the results of one script call, and returns its marker.
func (b *batch) decodeCall(call *scriptCall) (marker *Marker, err error) {
	report, err := call.decode()
	if report != "" {
		marker, err = b.link.node.readMarker(report)
	}
	for _, r := range call.others {
		if r.err == nil && r.op.Kind.vouches() {
			r.Marker, r.err = marker, err
		}
	}
	return marker, err
}

func (n *Node) readMarker(report string) (*Marker, error) {
	if report[0] == '-' {
		return nil, scriptError(report[1:])
	}
	marker, err := parseMarker(report)
	if err == nil {
		n.cfg.OnMarker(n.cfg.Index, marker)
	}
	return marker, err
}

// conclude keeps the books for one op, and decides whether it is answered or sent again.
func (b *batch) conclude(r *result) {
	op, n := r.op, b.link.node
	if r.entered {
		switch {
		case r.Verdict == Pending && unsent(r.err), r.Verdict == No && (r.set != nil || op.Life == 0):
			op.Seat.retract()
		case r.Verdict == Pending && !refused(r.err):
			op.Seat.state.Or(seatDoubtful)
		}
	}
	if r.err != nil {
		r.redo = b.recover(r)
		r.Answer = b.link.unknown(r.err)
	} else if op.Kind == Acquire && (r.set == nil || r.contended) {
		n.hot.set(op.hash, r.contended)
		if r.Verdict == No && r.set == nil && op.Waiter != nil {
			n.listen(r.heard, op.Timeout)
		}
	}
	if r.redo || r.forward != nil {
		op.scripted = op.scripted || r.entered
		if op.redone++; op.redone > maxRedone {
			r.redo, r.forward = false, nil
		}
	}
}

// recover reports whether r's error is one that sending the op again, in another way, gets past.
func (b *batch) recover(r *result) bool {
	op, err := r.op, r.err
	switch {
	case errors.Is(err, errSkipped):
		return false
	case errors.Is(err, errAckNeeded):
		return true
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		op.source = true
		return true
	case hungUp(err) && (op.repeated || !b.probe) && time.Since(op.Sent) < op.Timeout/4 && !op.needless():
		// The connection may just have been stale, unless the server was failing already or this has gone on for long.
		op.repeated = true
		return true
	case !op.alone && (redis.IsTryAgainError(err) || redis.HasErrorPrefix(err, "CROSSSLOT") || redis.IsPermissionError(err)):
		// A migrating slot or a sharding proxy refuses scripts on two keys, and one forbidden key fails a whole script.
		op.alone, op.scripted = true, true
		return true
	}
	if c := b.link.node.cluster; c != nil {
		r.forward = c.redirect(b.link, op, err)
	}
	return false
}

// deliver answers the ops that have left the link, and empties the batch.
func (b *batch) deliver() {
	for i := range b.results {
		// An op that is redone may already belong to another worker.
		switch r := &b.results[i]; {
		case r.late:
			b.link.node.retryRelease(r.op, &r.Answer)
		case r.redo:
		case r.forward != nil:
			r.forward().submit(r.op, false)
		default:
			b.link.node.retryRelease(r.op, &r.Answer)
			if r.op.Kind == Release && r.op.repeated && r.Verdict == No {
				r.Verdict = Yes // the earlier copy may have removed the key
			}
			r.op.answer(&r.Answer)
		}
	}
	clear(b.ops)
	clear(b.results)
	clear(b.cmds)
	b.ops, b.results, b.cmds, b.own = b.ops[:0], b.results[:0], b.cmds[:0], nil
	b.shared = scriptCall{plain: b.shared.plain[:0], others: b.shared.others[:0]}
}
