package vote

import (
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// Result is what a round comes to.
type Result uint8

// The results. Only an attempt's Refused can still change, when grants arrive as messages.
const (
	Undecided   Result = iota
	Granted            // enough nodes said yes
	Founding           // granted, once Found has run
	Refused            // too many said no
	Unavailable        // too few could vote
)

// Fault is why one node's vote is missing.
type Fault struct {
	Addr string
	Err  error
}

// Round is one request to every node.
type Round struct {
	node.Request
	decided    sync.WaitGroup
	backend    Backend
	claim      *Claim // nil if it has no owner
	quarantine time.Duration
	judge      func(*Round) Result // called with mu held
	then       func(*Round)        // called once, when it is decided; or nil

	mu      sync.Mutex
	ops     []node.Op
	result  Result
	direct  bool          // decided by a reply, not by a message or a timeout
	woken   bool          // another attempt is worthwhile
	unseen  bool          // a change came before changed was made
	changed chan struct{} // made by the first call of Changed
	repairs *node.Request // what to send to each node that says no
}

func newRound(b Backend, judge func(*Round) Result, kind node.Kind, timeout time.Duration) *Round {
	r := &Round{backend: b, judge: judge, ops: make([]node.Op, len(b.Nodes()))}
	r.Kind, r.Timeout, r.Sink = kind, timeout, r
	r.decided.Add(1)
	for i := range r.ops {
		r.ops[i].Request, r.ops[i].Index = &r.Request, uint8(i)
	}
	return r
}

// send submits the request. Validity counts from here, which is before any node can have run it.
func (r *Round) send(inline bool) *Round {
	r.Sent = time.Now()
	for i, n := range r.backend.Nodes() {
		n.Submit(&r.ops[i], inline && len(r.ops) == 1)
	}
	return r
}

// Answer implements node.Sink.
func (r *Round) Answer(i int, a *node.Answer) { r.record(i, a, true) }

func (r *Round) record(i int, a *node.Answer, reply bool) {
	r.mu.Lock()
	before := r.result
	// A grant message can overtake the refusal that came before it.
	if r.ops[i].Answer.Verdict != node.Yes {
		r.ops[i].Answer = *a
	}
	if before == Undecided || before == Refused && r.Kind == node.Acquire {
		r.direct = reply && a.Verdict == node.Yes
		if result := r.judge(r); result != Undecided {
			r.result = result
		}
		if r.result != before || before == Refused && a.Verdict == node.Yes {
			r.notify()
		}
	}
	decided, repairs := before == Undecided && r.result != Undecided, r.repairs
	r.mu.Unlock()

	if repairs != nil && a.Verdict == node.No {
		r.claim.repair(i, repairs)
	}
	if decided {
		r.Moot.Store(true)
		r.decided.Done()
		if r.then != nil {
			r.then(r)
		}
	}
}

func (r *Round) notify() {
	r.unseen = true
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Changed returns a channel that receives when the round's state may have changed. It serves one goroutine.
func (r *Round) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changed == nil {
		r.changed = make(chan struct{}, 1)
		if r.unseen {
			r.notify()
		}
	}
	return r.changed
}

// Result returns the result so far.
func (r *Round) Result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result
}

// Wait returns the result. Every round is decided within its timeout.
func (r *Round) Wait() Result {
	r.decided.Wait()
	return r.Result()
}

// Faults says why votes are missing, and whether so many of the causes are incurable that trying again is useless.
func (r *Round) Faults() (faults []Fault, incurable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	curable := len(r.ops)
	for i, n := range r.backend.Nodes() {
		switch a := &r.ops[i].Answer; {
		case a.Verdict == node.Unknown:
			faults = append(faults, Fault{a.Detail.Addr, a.Detail.Err})
			if node.Incurable(a.Detail.Err) {
				curable--
			}
		case a.Marker != nil:
			if err := r.backend.Doubt(r.ballot(), i); err != nil {
				faults = append(faults, Fault{n.Addr(), err})
			}
		}
	}
	return faults, curable < Majority(len(r.ops))
}

// Details returns the details of the answers that have the verdict v.
func (r *Round) Details(v node.Verdict) []node.Detail {
	r.mu.Lock()
	defer r.mu.Unlock()
	var details []node.Detail
	for i := range r.ops {
		if a := &r.ops[i].Answer; a.Verdict == v && a.Detail != nil {
			details = append(details, *a.Detail)
		}
	}
	return details
}

func (r *Round) ballot() Ballot {
	return Ballot{ops: r.ops, Acquire: r.Kind == node.Acquire, Quarantine: r.quarantine}
}

// present is the ballot without the nodes that are known to be failing. It may end a wait, but never grants anything.
func (r *Round) present() Ballot {
	b := r.ballot()
	for i, n := range r.backend.Nodes() {
		if n.Failing() {
			b.absent |= 1 << i
		}
	}
	return b
}
