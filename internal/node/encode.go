package node

import (
	"slices"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// encode builds the batch's commands.
func (b *batch) encode() {
	b.newCall()
	checks := false
	for i := range b.results {
		r := &b.results[i]
		if r.err != nil || !b.admit(r) {
			continue
		}
		b.encodeOp(r)
		checks = checks || r.op.needsState()
	}
	b.encodeFirsts()
	// The shared script goes last: an op has its own only when it is redone, which puts it ahead of the others on its key.
	for i := 1; i < len(b.calls); i++ {
		b.encodeCall(&b.calls[i])
	}
	b.encodeCall(&b.calls[0])
	if checks {
		b.appendWait()
		b.appendCheck()
	}
}

// admit reports whether r's op is to be sent, and concludes it if not.
func (b *batch) admit(r *result) bool {
	op, cfg := r.op, &b.node.cfg
	if op.Kind.IsVote() {
		r.acks = b.link.acksNeeded(b.view, op.TTL)
	}
	switch {
	case op.obsolete() && b.failing, op.Kind == Renew && op.Trace.is(traceEnded):
		r.err = errSkipped
	case op.Kind == Release && op.Trace.blank():
		r.Verdict = quorum.No
	case op.Kind == Raw && op.Command[0] == "scan" && b.view != nil && b.view.layout == sharded:
		r.err = errShardedScan
	case r.acks > 0 && b.view.layout == sharded:
		b.refuseSetup(r, errShardedReplicas)
	case op.Kind == Acquire && b.view.eviction == quorum.EvictsAnything && !cfg.AllowEviction:
		b.refuseSetup(r, errEviction(b.view.policy))
	case op.Kind.IsVote() && op.Term.NewHolder() && !cfg.Guard.Admits(b.state, op.Term):
		r.err = Recovering(cfg.Guard, b.state, op.Term)
	case op.Kind == Resume:
		// Even if its owner has ended: the release behind it would not match the old token, which would stay.
		op.Trace.AssumeWritten()
		r.written = true
	case op.Kind == Acquire || op.Kind == Repair || op.Kind == Await:
		b.beginWrite(r)
	}
	r.doubtful = op.Trace.doubtful()
	return r.err == nil && r.Verdict == quorum.Pending
}

// refuseSetup fails r's op because of how the server is set up. No check follows an op that is not sent, so the next vote
// surveys the server again: it may have been put right.
func (b *batch) refuseSetup(r *result, err error) {
	r.err = err
	b.link.guard.contradict(b.view)
}

// beginWrite notes on the op's trace that it is about to write. It skips the op if its owner has ended.
func (b *batch) beginWrite(r *result) {
	op := r.op
	var flags int64
	r.shortcut = b.isShortcut(op)
	if op.Waiter != nil && !r.shortcut {
		flags = traceQueued
	}
	r.written = op.Trace.beginWrite(flags)
	if !r.written {
		r.err = errSkipped
	} else if flags != 0 {
		// Before it is sent: a grant for an unknown owner is released as a stray.
		b.node.inbox.add(op)
	}
}

// isShortcut reports whether op can go as SET NX PX, which is far cheaper than the full step but knows nothing of queues.
// On a node that is not trusted, a copy could overwrite its key before the check.
func (b *batch) isShortcut(op *Op) bool {
	if op.Kind != Acquire || !op.First || op.Shared || op.scripted || op.Fenced && b.view.layout != oneKeyspace {
		return false
	}
	return b.view.safeNX && !b.node.hot.has(op.hash) && b.node.cfg.Guard.Trusts(b.state, op.Term)
}

// needsRecords reports whether op may read or write a record: of any key on a server that evicts, and of a long key on
// a node that others may be copied from.
func (b *batch) needsRecords(op *Op) bool {
	guard := b.node.cfg.Guard
	copies := !guard.Single && b.view.layout == oneKeyspace
	return b.view.evicts() || copies && (guard.IsLong(op.TTL) || op.Kind == Force || op.Kind == Copy)
}

func (b *batch) encodeOp(r *result) {
	op := r.op
	switch {
	case op.Kind == Raw:
		r.command = b.add(op.Command)
	case r.shortcut && b.needsRecords(op):
		b.addFirst(r)
	case r.shortcut:
		r.command = b.addWords("set", op.Key, string(op.Value), "nx", "px", protocol.FormatMillis(op.TTL))
	case op.Kind == Release && !op.scripted && !op.Shared && op.Keep == 0 && !op.Trace.is(traceQueued) && !b.node.hot.has(op.hash):
		call := b.callFor(r)
		r.release = len(call.Releases)
		call.Releases = append(call.Releases, protocol.Step{Key: op.Key, Side: b.queueOf(op), Value: op.Value})
	default:
		b.encodeReclaim(r)
		r.step = b.addStep(r, b.stepOf(op))
	}
	if op.Fenced && !op.bare {
		r.fence = b.addStep(r, protocol.Step{
			Name: protocol.StepFence, Key: op.Key, Side: b.view.keys.Counter(op.Key), Value: op.Value, Arg: protocol.DrawArg(op.Sent),
		})
	}
}

// addFirst puts r's op into the next run of the first script.
func (b *batch) addFirst(r *result) {
	call, op := &b.firsts, r.op
	if len(call.steps) == 0 {
		call.command = b.add(nil) // encodeFirsts fills it in
	}
	r.command = call.command
	r.first = len(call.steps)
	call.steps = append(call.steps, protocol.Step{Key: op.Key, Value: op.Value, TTL: op.TTL})
	call.withSource = call.withSource || op.source
	if b.view.layout != oneKeyspace {
		b.encodeFirsts() // no other name may share it
	}
}

func (b *batch) encodeFirsts() {
	call := &b.firsts
	if len(call.steps) == 0 {
		return
	}
	from := len(b.words)
	b.words = protocol.AppendFirsts(b.words, call.steps, b.view.keys.Records(call.steps[0].Key), call.withSource)
	b.commands[call.command] = b.words[from:]
	*call = firstCall{steps: emptied(call.steps)}
}

// encodeReclaim has a holder set its key again before it uses it, where the node may have lost it.
func (b *batch) encodeReclaim(r *result) {
	op := r.op
	if op.Kind != Renew && op.Kind != Fence && !op.findsCause || op.Trace == nil {
		return
	}
	until := b.node.cfg.Guard.ReclaimUntil(b.state, op.Trace.confirmedUnder())
	if until == 0 {
		return
	}
	if op.Kind != Release {
		if r.written = op.Trace.beginWrite(0); !r.written {
			return
		}
	}
	r.reclaim = b.addStep(r, protocol.Step{
		Name: protocol.StepReclaim, Key: op.Key, Side: b.queueOf(op), Value: op.Value, TTL: op.TTL,
		Arg: protocol.ReclaimArg(op.Shared, until),
	})
}

var stepNames = [...]string{
	Acquire: protocol.StepLock, Renew: protocol.StepRenew, Fence: protocol.StepFence, Resume: protocol.StepResume,
	Unresume: protocol.StepUnresume, Repair: protocol.StepRepair, Release: protocol.StepRelease, Force: protocol.StepForce,
	Copy: protocol.StepCopy, Inspect: protocol.StepInspect, Exists: protocol.StepExists, Await: protocol.StepAwait,
	Ring: protocol.StepRing, Uncopy: protocol.StepUncopy, Recognize: protocol.StepRecognize,
}

func (b *batch) stepOf(op *Op) protocol.Step {
	step := protocol.Step{Name: stepNames[op.Kind], Key: op.Key, Value: op.Value, TTL: op.TTL, Arg: op.Arg}
	switch op.Kind {
	case Acquire:
		step.Side = b.queueOf(op)
		step.Arg = protocol.LockArg(op.Shared, op.Callers, op.Life)
	case Repair:
		step.Side = b.queueOf(op)
		step.Arg = protocol.RepairArg(op.Shared, op.Life)
	case Renew:
		step.Arg = protocol.SideArg(op.Shared)
	case Release:
		step.Side = b.queueOf(op)
		step.Arg = protocol.SideArg(op.Shared)
		step.TTL = op.keepLeft()
	case Fence:
		step.Side = b.view.keys.Counter(op.Key)
	case Resume, Unresume:
		step.Side = b.view.keys.Spent(op.Key, protocol.Value(op.Arg))
	case Force, Inspect:
		step.Side = b.queueOf(op)
	default:
	}
	return step
}

func (b *batch) queueOf(op *Op) string {
	if op.bare {
		return ""
	}
	return b.view.keys.Queue(op.Key)
}

func (b *batch) addStep(r *result, step protocol.Step) int {
	call := b.callFor(r)
	call.Steps = append(call.Steps, step)
	return len(call.Steps) - 1
}

// callFor returns the script that r's op runs in. Two names share one only on a server known to have one keyspace.
func (b *batch) callFor(r *result) *scriptCall {
	op, v := r.op, b.view
	if r.call == none {
		r.call = 0
		if op.alone || v.layout != oneKeyspace {
			r.call = b.newCall()
		}
	}
	call := &b.calls[r.call]
	call.WithSource = call.WithSource || op.source
	call.asking = op.asking
	if call.Records == "" && b.needsRecords(op) && op.Kind != Await && op.Kind != Ring {
		call.Records = v.keys.Records(op.Key)
	}
	return call
}

func (b *batch) newCall() int {
	n := len(b.calls)
	b.calls = slices.Grow(b.calls, 1)[:n+1]
	return n
}

func (b *batch) encodeCall(call *scriptCall) {
	if call.Len() == 0 {
		return
	}
	if len(call.Steps) > 0 && b.link.noScript.Load() {
		call.WithSource = true
		b.link.noScript.Store(false)
	}
	call.Settings = b.view.settings
	if b.view.layout == oneKeyspace {
		call.Marker = b.view.shards[0].key.Key
	}
	if call.asking {
		b.addWords("asking")
	}
	from := len(b.words)
	b.words = call.AppendCommand(b.words)
	call.command = b.add(b.words[from:])
}
