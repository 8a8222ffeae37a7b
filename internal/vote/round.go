package vote

import (
	"sync"
	"sync/atomic"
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
	panel   *Panel
	claim   *Claim              // nil if it has no owner
	judge   func(*Round) Result // called with mu held
	then    func(*Round)        // called once, when it is decided; or nil
	ops     []node.Op
	changed chan struct{}
	users   atomic.Int32 // its maker, and each node that still has its op; one that answered InFlight has it for good

	mu      sync.Mutex
	answers []node.Answer
	result  Result
	direct  bool          // decided by a reply, not by a message or a timeout
	woken   bool          // another attempt is worthwhile
	repairs *node.Request // what to send to each node that says no
}

func (p *Panel) newRound(judge func(*Round) Result, kind node.Kind, timeout time.Duration) *Round {
	r, _ := p.spare.Get().(*Round)
	if r == nil {
		n := len(p.Nodes)
		r = &Round{panel: p, ops: make([]node.Op, n), answers: make([]node.Answer, n), changed: make(chan struct{}, 1)}
	}
	r.judge, r.Kind, r.Timeout, r.Sink = judge, kind, timeout, r
	r.users.Store(int32(1 + len(r.ops)))
	for i := range r.ops {
		r.ops[i].Request, r.ops[i].Index = &r.Request, uint8(i)
	}
	return r
}

// Recycle says that the caller will not touch r again, and must not be repeated. It is optional, and spares the garbage
// collector: the last of r's users wipes it for another request.
func (r *Round) Recycle() {
	if r.users.Add(-1) == 0 {
		clear(r.ops)
		clear(r.answers)
		*r = Round{panel: r.panel, ops: r.ops, answers: r.answers, changed: r.changed}
		r.panel.spare.Put(r)
	}
}

// send submits the request. Validity counts from here, which is before any node can have run it.
func (r *Round) send(inline bool) *Round {
	r.Sent = time.Now()
	for i, n := range r.panel.Nodes {
		n.Submit(&r.ops[i], inline && len(r.ops) == 1)
	}
	return r
}

// Answer implements node.Sink.
func (r *Round) Answer(i int, a *node.Answer) {
	r.record(i, a, true)
	if !a.InFlight {
		r.Recycle()
	}
}

func (r *Round) record(i int, a *node.Answer, reply bool) {
	r.mu.Lock()
	before := r.result
	// A grant message can overtake the refusal that came before it.
	if r.answers[i].Verdict != node.Yes {
		r.answers[i] = *a
	}
	if before == Undecided || before == Refused && r.Kind == node.Acquire {
		r.direct = reply && a.Verdict == node.Yes
		if result := r.judge(r); result != Undecided {
			r.result = result
		}
	}
	after, repairs := r.result, r.repairs
	r.mu.Unlock()

	if repairs != nil && a.Verdict == node.No {
		r.claim.repair(i, repairs)
	}
	if before == Undecided && after != Undecided {
		r.Moot.Store(true)
		if r.then != nil {
			r.then(r)
		}
	}
	if after != before || before == Refused && a.Verdict == node.Yes {
		r.notify()
	}
}

func (r *Round) notify() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Changed returns a channel that receives when the round's state may have changed, and sometimes when it has not.
// It serves one goroutine.
func (r *Round) Changed() <-chan struct{} { return r.changed }

// Result returns the result so far.
func (r *Round) Result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result
}

// Wait returns the result. Every round is decided within its timeout.
func (r *Round) Wait() Result {
	for {
		if result := r.Result(); result != Undecided {
			return result
		}
		<-r.changed
	}
}

// Faults says why votes are missing, and whether so many of the causes are incurable that trying again is useless.
func (r *Round) Faults() (faults []Fault, incurable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	curable := len(r.ops)
	for i, n := range r.panel.Nodes {
		switch a := &r.answers[i]; {
		case a.Verdict == node.Unknown:
			faults = append(faults, Fault{a.Detail.Addr, a.Detail.Err})
			if node.Incurable(a.Detail.Err) {
				curable--
			}
		case a.Marker != nil:
			if err := r.panel.Doubt(r.ballot(), i); err != nil {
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
	for _, a := range r.answers {
		if a.Verdict == v && a.Detail != nil {
			details = append(details, *a.Detail)
		}
	}
	return details
}

func (r *Round) ballot() Ballot {
	b := Ballot{Answers: r.answers, Acquire: r.Kind == node.Acquire}
	if r.claim != nil {
		b.Quarantine = r.claim.Quarantine
	}
	return b
}

// present is the ballot without the nodes that are known to be failing. It may end a wait, but never grants anything.
func (r *Round) present() Ballot {
	b := r.ballot()
	for i, n := range r.panel.Nodes {
		if n.Failing() {
			b.absent |= 1 << i
		}
	}
	return b
}
