package node

import (
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// maxRedone bounds how often one op is sent again.
const maxRedone = 8

// conclude keeps the books for one op, and decides whether it is answered or sent again.
func (b *batch) conclude(r *result) {
	op := r.op
	if r.written {
		b.updateTrace(r)
	}
	switch {
	case r.err != nil:
		r.redo = b.recover(r)
		r.Answer = unknown(b.link.addr, r.err)
	case op.Marks:
		b.link.guard.contradict(b.view)
	case op.Kind == Release:
		if r.contended {
			b.node.hot.set(op.hash, true)
		}
		b.concludeRelease(r)
	case op.Kind == Acquire && (!r.shortcut || r.contended):
		b.node.hot.set(op.hash, r.contended)
	}
	if r.Verdict == quorum.Yes && r.State != nil && op.Trace != nil {
		op.Trace.Confirm(r.State)
	}
	if r.Verdict == quorum.No && r.Detail != nil && op.Waiter != nil {
		b.node.inbox.listen(op, r.Detail.Listening)
	}
	if r.redo || r.forward != nil {
		code, _ := refusalCode(r.err)
		op.scripted = op.scripted || r.contended || r.written && code != "NOSCRIPT"
		op.redone++
	}
	if op.redone > maxRedone {
		r.redo, r.forward = false, nil
	}
}

// updateTrace settles whether a write has happened.
func (b *batch) updateTrace(r *result) {
	switch op := r.op; {
	case r.Verdict == quorum.Pending && unsent(r.err):
		op.Trace.undoWrite()
	case r.Verdict == quorum.No && op.Kind == Acquire && (r.shortcut || op.Life == 0):
		op.Trace.undoWrite()
	case !b.answered:
		op.Trace.addDoubt()
	}
}

// concludeRelease finds out what a missing key means.
func (b *batch) concludeRelease(r *result) {
	switch op := r.op; {
	case r.redo || r.Verdict != quorum.No || op.Sink == nil || r.call == none:
	case op.repeated && op.Keep == 0:
		r.Verdict = quorum.Yes // the earlier copy may have removed the key
	case !op.findsCause && op.Held && op.Trace.confirmedUnder() != "":
		// The node may have lost the key with its data. That is no loss of the lease, and MinHold must still be kept.
		op.findsCause, op.scripted = true, true
		r.redo = true
	case op.repeated:
		r.Verdict = quorum.Yes
	}
}

// recover reports whether r's error is one that sending the op again, in another way, gets past.
func (b *batch) recover(r *result) bool {
	op, err := r.op, r.err
	code, _ := refusalCode(err)
	switch {
	case errors.Is(err, errChanged):
		op.repeated = op.repeated || r.Verdict == quorum.Yes
		return true
	case errors.Is(err, errOldConnection), errors.Is(err, protocol.ErrProbeLost):
		return true
	case code == "NOSCRIPT":
		op.source = true
		b.link.noScript.Store(true)
		return true
	case hungUp(err):
		// The connection may just have been stale, unless it is newer than the server's fault or this has gone on for long.
		stillDown := b.failing && b.conn.unproven
		again := (op.repeated || !stillDown) && time.Since(b.began) < op.Timeouts.Usual/4 && !op.obsolete()
		op.repeated = op.repeated || again
		return again
	case code == "CROSSSLOT" && b.view != nil && b.view.layout == unknownLayout:
		b.link.crossSlot.Store(true)
		b.link.guard.contradict(b.view)
		return true
	case code == "NOPERM" && !op.alone && (r.call != none || r.first != none):
		op.alone, op.scripted = true, true // one forbidden key fails a whole script
		return true
	case (code == "TRYAGAIN" || code == "CROSSSLOT") && !op.bare:
		op.bare, op.scripted = true, true // a migrating slot refuses a script if one of its keys is missing
		return true
	case b.node.cluster != nil:
		r.forward = b.node.cluster.redirect(b.link, op, err)
	case demoted(err):
		// The address may lead to the new master by now.
		b.link.redial(time.Now().Add(1))
		return op.redone < 2
	}
	return false
}

// deliver answers the ops that have left the link, and empties the batch.
func (b *batch) deliver() {
	for i := range b.results {
		// An op that is redone may already belong to another connection.
		switch r := &b.results[i]; {
		case r.timedOut:
			b.deliverLate(r)
		case r.redo, errors.Is(r.err, errCallerLeft):
		case r.forward != nil:
			r.forward.submit(r.op, nil)
		default:
			b.node.retryRelease(r.op, r.Answer, r.doubtful)
			r.op.answer(r.Answer)
		}
	}
	b.reset()
}

// deliverLate handles the reply to an op that has timed out. It ends the doubt over that op, and may still be of use.
func (b *batch) deliverLate(r *result) {
	op := r.op
	if op.Trace != nil && op.Kind != Release {
		op.Trace.removeDoubt()
	}
	if op.UsefulFor > 0 && !r.redo && r.Verdict != quorum.Unknown {
		op.answer(r.Answer)
	}
}
