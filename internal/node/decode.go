package node

import (
	"cmp"
	"errors"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// decode fills in the results from the replies, or from the error that came instead.
func (b *batch) decode(err error) {
	for i := range b.results {
		switch r := &b.results[i]; {
		case r.command == none && r.call == none:
		case err != nil:
			r.err = err
		default:
			b.decodeOp(r)
		}
	}
	if err != nil || b.check == none {
		return
	}
	b.judgeAcks()
	changed := b.judgeCheck()
	b.state = b.link.guard.withJump(b.state)
	for i := range b.results {
		r := &b.results[i]
		if !r.op.needsState() || r.Verdict == quorum.Pending {
			continue
		}
		r.State = b.state
		if changed != nil && (r.err == nil || errors.Is(r.err, errNoAck)) {
			r.err = changed
		}
	}
}

func (b *batch) decodeOp(r *result) {
	if r.command != none {
		b.decodeCommand(r, b.replies[r.command])
	}
	if r.call == none {
		return
	}
	call := &b.calls[r.call]
	reply := b.replies[call.command]
	switch {
	case r.release != none:
		r.take(call.ReleaseResult(reply, r.release))
	case r.step != none:
		r.take(call.StepResult(reply, r.step))
	}
	if r.reclaim != none && r.Verdict == quorum.No {
		r.explainFailedReclaim(call.StepResult(reply, r.reclaim))
	}
	if r.fence != none && r.Verdict == quorum.Yes {
		// Without a fence the yes still stands, and the holder draws one afterwards.
		r.Detail = call.StepResult(reply, r.fence).Detail
		code, _ := refusalCode(reply.Err())
		r.redo = code == "NOSCRIPT"
		r.op.source = r.redo
	}
}

func (b *batch) decodeCommand(r *result, reply driver.Reply) {
	switch {
	case r.first != none:
		r.take(protocol.FirstResult(reply, r.first))
	case reply.Kind == driver.Failure:
		r.err = reply.Err()
	case r.op.Kind == Raw:
		r.Verdict = quorum.Yes
		r.Reply = new(reply)
	case reply.Kind == driver.Nil:
		r.take(protocol.Result{Again: true})
	default:
		r.Verdict = quorum.Yes
	}
}

func (r *result) take(step protocol.Result) {
	r.err, r.Detail = step.Err, step.Detail
	r.contended = step.Detail != nil || step.Again
	// The full step says who has the key, which may be this very token, and sees to the queue.
	r.redo = step.Again
	switch {
	case step.Err != nil:
	case step.Yes:
		r.Verdict = quorum.Yes
	default:
		r.Verdict = quorum.No
	}
}

// explainFailedReclaim keeps a node in quarantine from ending a lease with a key from before its loss of data, or with an
// attempt that is about to be withdrawn. Only a revoked value is meant for the holder.
func (r *result) explainFailedReclaim(reclaim protocol.Result) {
	rival := reclaim.Detail != nil && !reclaim.Detail.Holder.IsRevoked()
	switch {
	case rival && r.op.Kind == Release:
		r.Verdict = quorum.Yes
	case rival || reclaim.Err != nil:
		r.err = cmp.Or(reclaim.Err, errRival)
	}
}
