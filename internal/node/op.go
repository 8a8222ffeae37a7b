package node

import (
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Kind is what an operation does. The steps in protocol/lua/ops.lua have the details.
type Kind uint8

// The kinds of operation.
const (
	Acquire   Kind = iota // take the key for TTL, or queue for Life
	Renew                 // make the key last TTL
	Fence                 // raise the counter, as Arg says
	Resume                // swap Value in for the token in Arg
	Unresume              // take a Resume back
	Repair                // like Acquire, but ahead of every waiter
	Release               // give up the key and the queue entry
	Force                 // revoke the key if its holder is Arg
	Copy                  // write a key that other nodes have
	Uncopy                // take a Copy back
	Recognize             // say whether the key is one of our locks
	Inspect               // read the key and its queue
	Exists                // say whether the key is taken
	Await                 // have Waiter told when the bell in Key is rung, for TTL
	Ring                  // ring the bell in Key, with the text in Arg
	Raw                   // send Command
)

// IsVote reports whether a yes of this kind supports a lease, and so needs the restart guard and replicas.
func (k Kind) IsVote() bool { return k <= Resume }

// Timeouts bound the wait for a server's answer. They do not count time in the queue while the server is answering.
type Timeouts struct {
	Usual time.Duration
	// Longest is how far Usual stretches for a server that has been slow to answer.
	Longest time.Duration
}

// Request is the part of an operation that is the same on every node. Only Obsolete changes once it is submitted.
type Request struct {
	Kind   Kind
	Shared bool // as a reader
	First  bool // the owner's first attempt, with nothing to replace
	Held   bool // a Release ends a lease, and not just attempts
	Fenced bool // an Acquire draws a fence too
	// Checked asks for the node's state with the answer, which a vote always has.
	Checked bool
	// Marks is true of a Raw operation that changes the marker.
	Marks bool
	// Obsolete is set when no answer can matter any more. A node that has fallen behind may then skip the operation.
	Obsolete atomic.Bool

	Key     string
	Value   protocol.Value
	Arg     string
	Command driver.Command
	Callers int // that a queue entry stands for

	Term quorum.Term
	TTL  time.Duration // of the key; for a Release, how long the key may still exist
	Life time.Duration // of the queue entry; 0 for none
	Keep time.Duration // a Release leaves the key in place for so long after Sent

	Sent     time.Time
	Timeouts Timeouts
	// UsefulFor is how long after Sent a yes is of use even though it has timed out. The Sink then gets it as a second answer.
	UsefulFor time.Duration

	Sink   Sink     // may be nil
	Waiter Listener // may be nil
}

// Sink receives the answer to each Op. It must not block.
type Sink interface {
	Answer(index int, a Answer)
}

// Listener hears of what happens to an owner that waits. It must not block.
type Listener interface {
	// Granted is the node's vote for token.
	Granted(index int, token protocol.Value, state *quorum.NodeState)
	// Wake says that another attempt is worthwhile. text is what a bell was rung with, or "".
	Wake(text string)
	// Waiting reports whether the owner still waits.
	Waiting() bool
}

// Answer is one node's reply to one operation.
type Answer struct {
	Verdict quorum.Verdict
	State   *quorum.NodeState // with a yes or no, if the request is a vote or Checked
	Detail  *protocol.Detail  // nil if there is no more to say
	Reply   *driver.Reply     // to a Raw operation
	Fault   *Fault            // with Unknown
}

// Fault is why a server could not answer.
type Fault struct {
	Addr string
	Err  error
}

// Op is a request to one node.
type Op struct {
	*Request
	Trace  *Trace  // nil where no owner is involved
	Server *Server // nil to go by Key
	Index  uint8   // passed to the Sink

	// The rest belongs to the link that has the op.
	timedOut   bool // it was answered while in flight
	scripted   bool // it must not go as a plain command
	source     bool // the server lacks the script
	alone      bool // it goes in a script of its own
	bare       bool // it goes without the keys that it can do without
	asking     bool // it follows an ASK redirection
	repeated   bool // an earlier copy may have run
	findsCause bool // it is a release that found nothing, and goes again to find out why
	redone     uint8
	age        time.Duration // of a release that is repeated: from its first Sent to this one
	hash       uint64        // of Key
	next       *Op
	conn       *conn // whose flight has it as the first on its key
}

// Caller is the context of a goroutine that is about to wait for an op anyway, and so may make the round trip itself.
// It is nil where there is none. If it ends during that round trip, the op gets no answer.
type Caller interface{ Done() <-chan struct{} }

func (op *Op) needsState() bool { return op.Kind.IsVote() || op.Checked || op.findsCause }

func (op *Op) keepLeft() time.Duration { return max(op.Keep-time.Since(op.Sent), 0) }

// obsolete ops are still sent where that is cheap: each copy of a key makes its lease harder to lose.
func (op *Op) obsolete() bool { return op.Kind != Release && op.Obsolete.Load() }

func (op *Op) answer(a Answer) {
	if op.Sink != nil {
		op.Sink.Answer(int(op.Index), a)
	}
}
