package vote

import (
	"math"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Claim is one owner's dealings with all nodes over one key: its attempts, and then the lease that it won.
type Claim struct {
	nodes  *Nodes
	key    string
	shared bool
	ticket time.Time
	holder string
	// Value is that of the latest attempt. It is fixed once the claim has won.
	Value   protocol.Value
	attempt uint32
	traces  []node.Trace // one for each node
	one     [1]node.Trace

	mu      sync.Mutex
	current *Round        // the only attempt whose grants count
	longest time.Duration // that the key was ever set for
}

// NewClaim returns a new owner of name, whose place in queues is ticket.
func (n *Nodes) NewClaim(name string, shared bool, ticket time.Time, holder string) *Claim {
	c := &Claim{nodes: n, key: n.Key(name), shared: shared, ticket: ticket, holder: holder}
	c.traces = c.one[:]
	if len(n.all) > 1 {
		c.traces = make([]node.Trace, len(n.all))
	}
	return c
}

// Key returns the lock's key.
func (c *Claim) Key() string { return c.key }

// Spent reports whether the claim has used up its attempt numbers.
func (c *Claim) Spent() bool { return c.attempt == math.MaxUint32 }

// nextValue gives the claim a new token. Its number tells when it was made, and always rises.
func (c *Claim) nextValue(now time.Time) {
	elapsed := min(now.Sub(c.ticket).Milliseconds(), math.MaxInt32)
	c.attempt = max(c.attempt+1, uint32(max(elapsed, 0))+1)
	if c.Value == "" {
		c.Value = protocol.NewValue(c.ticket, c.attempt, c.holder)
	} else {
		c.Value = c.Value.WithAttempt(c.attempt)
	}
}

func (c *Claim) round(kind node.Kind, decide func(quorum.Count) quorum.Result, term Term, timeouts Timeouts) *Round {
	r := c.nodes.newRound(kind, decide, timeouts)
	r.claim = c
	r.Key = c.key
	r.Value = c.Value
	r.Shared = c.shared
	r.Term = term
	r.TTL = term.KeyLife
	for i := range r.ops {
		r.ops[i].Trace = &c.traces[i]
	}
	return r
}

// Term is the length of a lease and of its key.
type Term = quorum.Term

// Attempt is one try at a lock.
type Attempt struct {
	Term     Term
	Life     time.Duration // for which it queues; 0 if it does not
	Callers  int           // that wait behind it in this process, itself included
	Fence    bool          // draw a fence too: see Round.Drawn
	Timeouts Timeouts
	// Caller is the context of a goroutine that has nothing to do but wait for the answer, or nil.
	Caller node.Caller
}

// Attempt asks for the key under a new token, which replaces the last one.
func (c *Claim) Attempt(a Attempt) *Round {
	first, now := c.Value == "", time.Now()
	c.nextValue(now)
	a.Term.Acquire = true
	r := c.round(node.Acquire, quorum.DecideAttempt, a.Term, a.Timeouts)
	r.Sent = now
	r.First = first
	r.Life = a.Life
	r.Callers = a.Callers
	r.Fenced = a.Fence && !c.shared
	if a.Life > 0 {
		r.Waiter = c
	}
	c.swap(r)
	return r.send(a.Caller)
}

// swap makes r the current attempt, and returns the last one.
func (c *Claim) swap(r *Round) *Round {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, c.current = c.current, r
	return r
}

func (c *Claim) attemptInProgress() *Round {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// Hold ends the attempts: the latest one is the lease. Its round must not be used afterwards.
func (c *Claim) Hold() {
	won := c.swap(nil)
	if won == nil {
		return
	}
	c.noteKeyLife(won.TTL)
	// A message may be about to use the round of an owner that has queued.
	for i := range c.traces {
		if c.traces[i].MayHaveQueued() {
			return
		}
	}
	won.leave()
}

// noteKeyLife records that the key may be set for d.
func (c *Claim) noteKeyLife(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	guard := c.nodes.guard
	if !guard.Single && guard.IsLong(d) && !guard.IsLong(c.longest) {
		for i := range c.traces {
			c.traces[i].AssumeWritten()
		}
	}
	c.longest = max(c.longest, d)
}

// Granted implements node.Listener. A grant for an earlier token is void: the next attempt gave it up, or will. A long
// key is only reserved by a grant, and takes another attempt.
func (c *Claim) Granted(i int, token protocol.Value, state *quorum.NodeState) {
	switch r := c.attemptInProgress(); {
	case r == nil || r.Value.Token() != token:
	case c.nodes.guard.IsLong(r.TTL):
		r.wake()
	default:
		c.traces[i].Confirm(state)
		r.record(i, node.Answer{Verdict: quorum.Yes, State: state}, false)
	}
}

// Wake implements node.Listener.
func (c *Claim) Wake(string) {
	if r := c.attemptInProgress(); r != nil {
		r.wake()
	}
}

// Waiting implements node.Listener.
func (c *Claim) Waiting() bool { return c.attemptInProgress() != nil }

// Release gives up the key and the queue entries on every node, but leaves the key in place until keep. Nodes that do
// not confirm are asked again for as long as the key can last.
func (c *Claim) Release(keep time.Time, timeouts Timeouts, caller node.Caller) *Round {
	c.mu.Lock()
	longest := c.longest
	c.mu.Unlock()
	r := c.round(node.Release, quorum.DecideRelease, Term{}, timeouts)
	r.Held = true
	r.TTL = longest
	if !keep.IsZero() {
		r.Keep = max(time.Until(keep), 0)
		r.TTL = max(longest, r.Keep)
	}
	return r.send(caller)
}

// Withdraw is the Release of a claim that has not become a lease. Its round is decided when the working nodes that
// answered the last attempt have confirmed.
func (c *Claim) Withdraw(timeouts Timeouts) *Round {
	r := c.round(node.Release, quorum.DecideHeard, Term{}, timeouts)
	if last := c.swap(nil); last != nil {
		last.Obsolete.Store(true)
		r.TTL = last.TTL
		r.Life = last.Life
		for i, a := range last.snapshot() {
			if a.Verdict == quorum.Pending {
				r.votes[i].Verdict = quorum.Unknown
			}
		}
	}
	return r.send(nil)
}

// Forget stops all further writes for the claim, and leaves its key alone. keep is the end of its MinHold, or zero.
func (c *Claim) Forget(keep time.Time) {
	for i, n := range c.nodes.all {
		n.Forget(&c.traces[i], c.Value, time.Until(keep))
	}
}
