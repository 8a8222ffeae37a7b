package node

import "sync/atomic"

// Seat is one owner's standing on one node. It lets a release be skipped where nothing was written, which keeps the
// backlog of a dead node small.
type Seat struct{ state atomic.Int32 }

const (
	seatLeft     = 1 << iota // the owner is gone: nothing more may be written for it
	seatQueued               // it may have a Listener here
	seatDoubtful             // a write timed out, and may yet arrive
	seatWrite                // the bits from here on count the writes that may have happened
)

// enter records a write that is about to be sent, unless the owner has left.
func (s *Seat) enter(flags int32) bool {
	for {
		old := s.state.Load()
		if old&seatLeft != 0 {
			return false
		}
		if s.state.CompareAndSwap(old, (old|flags)+seatWrite) {
			return true
		}
	}
}

// leave ends all writes, and reports whether the owner may have a Listener.
func (s *Seat) leave() bool { return s.state.Or(seatLeft)&seatQueued != 0 }

// retract records that a write certainly did not happen.
func (s *Seat) retract() { s.state.Add(-seatWrite) }

func (s *Seat) written() bool { return s.state.Load() >= seatWrite }

func (s *Seat) is(flag int32) bool { return s != nil && s.state.Load()&flag != 0 }
