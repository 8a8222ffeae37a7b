package vote

import (
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// Claim is one owner's dealings with all nodes over one key: its attempts, and then the lease that it won.
type Claim struct {
	panel  *Panel
	keys   node.Keys
	shared bool
	// Quarantine is that of every vote of this claim.
	Quarantine time.Duration
	// Value is that of the latest attempt. It is fixed once the claim has won.
	Value node.Value

	attempts uint32
	few      [5]node.Seat
	seats    []node.Seat

	mu      sync.Mutex // held while a message uses current, so that it is not recycled meanwhile
	current *Round     // the only attempt whose grants count
}

// NewClaim returns a new owner of name, whose key will last at most ttl at a time.
func (p *Panel) NewClaim(name string, shared bool, value node.Value, ttl time.Duration) *Claim {
	c := &Claim{panel: p, keys: p.Keyspace().Keys(name), shared: shared, Value: value, Quarantine: p.Quarantine(ttl)}
	c.seats = append(c.few[:0], make([]node.Seat, len(p.Nodes))...)
	return c
}

// Key returns the lock's key.
func (c *Claim) Key() string { return c.keys.Lock }

// Spent reports whether the claim has used up its attempt numbers.
func (c *Claim) Spent() bool { return c.attempts == math.MaxUint32 }

func (c *Claim) round(judge func(*Round) Result, kind node.Kind, ttl, timeout time.Duration) *Round {
	r := c.panel.newRound(judge, kind, timeout)
	r.claim = c
	r.Key, r.Side, r.Value, r.Shared, r.TTL = c.keys.Lock, c.keys.Queue, c.Value, c.shared, ttl
	for i := range r.ops {
		r.ops[i].Seat = &c.seats[i]
	}
	return r
}

// Attempt asks for the key under a new token, which replaces the last one. With life > 0 it queues for that long.
func (c *Claim) Attempt(ttl, life, timeout time.Duration, inline bool) *Round {
	if c.attempts++; c.attempts > 1 {
		c.Value = c.Value.Attempt(c.attempts)
	}
	r := c.round(judgeAttempt, node.Acquire, ttl, timeout)
	r.Plain, r.Life = c.attempts == 1, life
	if life > 0 {
		r.Waiter = c
	}
	c.swap(r)
	return r.send(inline)
}

// swap makes r the current attempt, and returns the last one.
func (c *Claim) swap(r *Round) *Round {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, c.current = c.current, r
	return r
}

// Hold ends the attempts: the latest one is the lease, and its round is recycled.
func (c *Claim) Hold() {
	if won := c.swap(nil); won != nil {
		won.Recycle()
	}
}

// Granted implements node.Listener. A grant for an earlier token is void: the next attempt gave it up, or will.
func (c *Claim) Granted(i int, token node.Value, marker *node.Marker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.current; r != nil && r.Value.Token() == token {
		r.record(i, &node.Answer{Verdict: node.Yes, Marker: marker}, false)
	}
}

// Wake implements node.Listener.
func (c *Claim) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.current; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.woken = true
		r.notify()
	}
}

// Renew makes the key last ttl, and calls then with the decided round, which it must not keep.
func (c *Claim) Renew(ttl, timeout time.Duration, then func(*Round)) {
	r := c.round(judgeSupport, node.Renew, ttl, timeout)
	r.Side, r.then = "", then
	r.send(false).Recycle()
}

// Repair claims the nodes that say no to r, a renewal that has won, so that a long hold outlives restarts.
func (c *Claim) Repair(r *Round, life time.Duration) {
	r.mu.Lock()
	b := r.ballot()
	if b.With(node.Yes) == b.Len() {
		r.mu.Unlock()
		return
	}
	r.repairs = &node.Request{
		Kind: node.Repair, Shared: c.shared, Key: c.keys.Lock, Side: c.keys.Queue, Value: c.Value,
		TTL: r.TTL, Life: life, Sent: time.Now(), Timeout: r.Timeout,
	}
	lacking := r.nodesWith(node.No)
	r.mu.Unlock()
	for i := range c.seats {
		if lacking&(1<<i) != 0 {
			c.repair(i, r.repairs)
		}
	}
}

func (c *Claim) repair(i int, req *node.Request) {
	c.panel.Nodes[i].Submit(&node.Op{Request: req, Seat: &c.seats[i]}, false)
}

// Resume swaps the claim's value in for the token old.
func (c *Claim) Resume(old node.Value, ttl, timeout time.Duration) *Round {
	r := c.round(judgeSupport, node.Resume, ttl, timeout)
	r.Side = c.panel.Keyspace().Spent(c.keys.Lock, old)
	r.Arg = func(int) string { return string(old) }
	return r.send(false)
}

// Fence raises the nodes' counters: to new numbers if floor is 0, and otherwise to at least floor.
func (c *Claim) Fence(floor int64, timeout time.Duration) *Round {
	judge := judgeSupport
	if floor > 0 {
		judge = judgeMajority
	}
	r := c.round(judge, node.Fence, 0, timeout)
	r.Side = c.panel.Keyspace().Counter(c.keys.Lock)
	r.Arg = func(int) string { return strconv.FormatInt(floor, 10) }
	return r.send(false)
}

// Release gives up the key and the queue entries on every node, but leaves the key in place until keep. Nodes that do
// not confirm are asked again for ttl.
func (c *Claim) Release(keep time.Time, ttl, timeout time.Duration, inline bool) *Round {
	r := c.round(judgeRelease, node.Release, ttl, timeout)
	if !keep.IsZero() {
		r.Keep = max(time.Until(keep), 0)
	}
	return r.send(inline)
}

// Withdraw is the Release of a claim that has not become a lease. Its round is decided when the working nodes that
// answered the last attempt have confirmed.
func (c *Claim) Withdraw(ttl, timeout time.Duration) *Round {
	var answered uint64
	if last := c.swap(nil); last != nil {
		last.mu.Lock()
		answered = ^last.nodesWith(node.Pending)
		last.mu.Unlock()
		last.Moot.Store(true)
		ttl += last.Life
	}
	return c.round(judgeHeard(answered), node.Release, ttl, timeout).send(false)
}

// Forget stops all further writes for the claim, and leaves its key alone.
func (c *Claim) Forget() {
	for i, n := range c.panel.Nodes {
		n.Forget(&c.seats[i], c.Value)
	}
}

// nodesWith returns the set of nodes that have the verdict v. It needs mu.
func (r *Round) nodesWith(v node.Verdict) (set uint64) {
	for i, a := range r.answers {
		if a.Verdict == v {
			set |= 1 << i
		}
	}
	return set
}
