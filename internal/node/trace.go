package node

import (
	"sync/atomic"

	"github.com/quorlock/quorlock/internal/quorum"
)

// Trace is what one owner may have left on one node. It lets a release be skipped where nothing was written, which keeps
// the backlog of a dead node small.
type Trace struct {
	state     atomic.Int64
	confirmed atomic.Pointer[quorum.NodeState] // at the node's latest yes
}

const (
	traceEnded  = 1 << 0  // the owner is gone: nothing more may be written for it
	traceQueued = 1 << 1  // it may have a Listener here
	traceDoubt  = 1 << 2  // the bits from here count the writes that may still arrive
	traceWrite  = 1 << 32 // and from here those that may have happened
)

// beginWrite records a write that is about to be sent, unless the owner has ended.
func (t *Trace) beginWrite(flags int64) bool {
	for {
		old := t.state.Load()
		if old&traceEnded != 0 {
			return false
		}
		if t.state.CompareAndSwap(old, (old|flags)+traceWrite) {
			return true
		}
	}
}

// AssumeWritten makes sure that the owner's release goes to the node. The key may be copied there behind its back, or be
// there from the lease that it resumes.
func (t *Trace) AssumeWritten() { t.state.Add(traceWrite) }

// undoWrite records that a write certainly did not happen.
func (t *Trace) undoWrite() { t.state.Add(-traceWrite) }

// end stops all writes, and reports whether the owner may have a Listener.
func (t *Trace) end() bool { return t.state.Or(traceEnded)&traceQueued != 0 }

func (t *Trace) addDoubt()    { t.state.Add(traceDoubt) }
func (t *Trace) removeDoubt() { t.state.Add(-traceDoubt) }

func (t *Trace) doubtful() bool { return t != nil && t.state.Load()%traceWrite >= traceDoubt }

// blank reports whether nothing can have been written.
func (t *Trace) blank() bool { return t != nil && t.state.Load() < traceWrite }

func (t *Trace) is(flag int64) bool { return t != nil && t.state.Load()&flag != 0 }

// MayHaveQueued reports whether the owner's Listener may have been called.
func (t *Trace) MayHaveQueued() bool { return t.is(traceQueued) }

// Confirm records the node's yes.
func (t *Trace) Confirm(state *quorum.NodeState) { t.confirmed.Store(state) }

// confirmedUnder returns the id of the marker at the node's latest yes, or "".
func (t *Trace) confirmedUnder() string {
	if t == nil {
		return ""
	}
	if state := t.confirmed.Load(); state != nil {
		return state.Marker.ID
	}
	return ""
}
