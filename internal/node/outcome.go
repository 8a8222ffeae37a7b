package node

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxRedone bounds how often one op is sent again.
const maxRedone = 8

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
