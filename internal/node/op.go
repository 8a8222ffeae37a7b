package node

import (
	"sync/atomic"
	"time"
)

// Kind is what an operation does. lua/ops.lua has the details.
type Kind uint8

// The kinds of operation.
const (
	Acquire Kind = iota // take the key for TTL, or queue for Life
	Repair              // like Acquire, but ahead of every waiter
	Renew               // make the key last TTL
	Resume              // swap Value in for the token in Arg
	Fence               // raise the counter to Arg, or to a new number if that is "0"
	Release             // give up the key and the queue entry
	Inspect             // read the key and its queue
	Force               // free the key if its holder is Arg
	Found               // set the flag of the marker whose id is Arg
)

// vouches reports whether a yes of this kind supports a lease, and so needs a marker or replica acknowledgement.
func (k Kind) vouches() bool { return k <= Fence && k != Repair }

// claims reports whether this kind can leave something that a release must remove.
func (k Kind) claims() bool { return k == Acquire || k == Repair || k == Resume }

// Request is the part of an operation that is the same on every node. Only Moot changes once it is submitted.
type Request struct {
	Kind   Kind
	Shared bool // as a reader
	Plain  bool // the owner's first attempt, with nothing to replace
	// Moot is set when no answer can matter any more. A node that is stalled may then skip the operation.
	Moot  atomic.Bool
	Key   string
	Side  string // the queue, counter or spent record
	Value Value
	Arg   func(index int) string // nil if the kind has no argument

	TTL     time.Duration // for a Release, how long the key may still exist
	Life    time.Duration // of the queue entry; 0 for none
	Keep    time.Duration // a Release leaves the key in place for so long after Sent
	Sent    time.Time
	Timeout time.Duration

	Sink   Sink     // may be nil
	Waiter Listener // may be nil
}

// Sink receives exactly one answer for each Op, within the request's timeout. It must not block. Unless the answer is
// InFlight, the node has then finished with the Op and its Request.
type Sink interface {
	Answer(index int, a *Answer)
}

// Listener hears of what happens to a queued owner. It must not block.
type Listener interface {
	// Granted is the node's vote for token.
	Granted(index int, token Value, marker *Marker)
	// Wake says that another attempt is worthwhile.
	Wake()
}

// Verdict is a node's answer in short.
type Verdict uint8

// The verdicts. Unknown means that the operation may or may not have run, or may still run.
const (
	Pending Verdict = iota
	Yes
	No
	Unknown
)

// Answer is one node's reply to one operation.
type Answer struct {
	Verdict  Verdict
	InFlight bool    // it timed out after it was sent, and its batch still has it
	Marker   *Marker // on a quorum, where the kind vouches
	Detail   *Detail // nil if there is no more to say
}

// Detail is the rest of an Answer.
type Detail struct {
	Err              error         // with Unknown
	Addr             string        // with Unknown
	Left             time.Duration // of the key; negative if it has no expiry or is missing
	Holder           Value         // who has the key: a token in a refusal, an identity from Inspect
	Heard            bool          // with a refusal: the server sees the subscription that a grant would go to
	Fence            int64
	Readers, Waiters int
}

// Op is a request to one node.
type Op struct {
	*Request
	Seat  *Seat // nil where no owner is involved
	Index uint8 // passed to Arg and the Sink

	// The rest belongs to the link that has the op.
	answered bool
	scripted bool // it must not go as a plain command
	source   bool // the server lacks the script
	alone    bool // it goes in a script of its own, without its queue
	asking   bool // it follows an ASK redirection
	repeated bool // an earlier copy may have run
	redone   uint8
	hash     uint64 // of Key
	next     *Op
	batch    *batch
}

func (op *Op) keepLeft() time.Duration { return max(op.Keep-time.Since(op.Sent), 0) }

func (op *Op) deadline() time.Time { return op.Sent.Add(op.Timeout) }
