package vote

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Round is one question to every node.
type Round struct {
	node.Request
	nodes   *Nodes
	claim   *Claim // nil if it has no owner
	decide  func(quorum.Count) quorum.Result
	then    func(*Round) // called when the result changes; or nil
	ops     []node.Op
	changed chan struct{}
	users   atomic.Int32 // see leave

	mu       sync.Mutex
	answers  []node.Answer
	votes    []quorum.Vote // the answers as package quorum sees them
	result   quorum.Result
	direct   bool // a reply decided it, and not a message or a timeout
	founding bool // it has won a first use, and the markers are being founded
	woken    bool // another attempt is worthwhile
}

// newRound returns a round whose request is still to be filled in.
func (n *Nodes) newRound(kind node.Kind, decide func(quorum.Count) quorum.Result, timeouts Timeouts) *Round {
	r := n.allocate()
	r.decide = decide
	r.Kind = kind
	r.Timeouts = timeouts
	r.Sink = r
	for i := range r.ops {
		r.ops[i].Request = &r.Request
		r.ops[i].Index = uint8(i)
	}
	return r
}

// send submits the request. Validity counts from here, which is before any node can have run it.
func (r *Round) send(caller node.Caller) *Round {
	if r.Sent.IsZero() {
		r.Sent = time.Now()
	}
	if len(r.ops) > 1 {
		caller = nil // it cannot wait for several
	}
	for i, n := range r.nodes.all {
		n.Submit(&r.ops[i], caller)
	}
	return r
}

// askEach sends each node a request of its own, or none where that is nil. Such a node counts as unknown.
func (n *Nodes) askEach(requests []*node.Request, decide func(quorum.Count) quorum.Result, timeouts Timeouts, then func(*Round)) *Round {
	r := n.newRound(node.Raw, decide, timeouts)
	r.Sent, r.then = time.Now(), then
	for i, request := range requests {
		if request == nil {
			r.Answer(i, node.Answer{Verdict: quorum.Unknown})
			continue
		}
		request.Sent, request.Timeouts, request.Sink = r.Sent, timeouts, r
		r.ops[i].Request = request
		n.all[i].Submit(&r.ops[i], nil)
	}
	return r
}

// Answer implements node.Sink.
func (r *Round) Answer(i int, a node.Answer) {
	r.record(i, a, true)
	if a.Verdict == quorum.Yes {
		r.leave()
	}
}

// record takes in node i's answer, which is a reply or else a message, and does what follows from it.
func (r *Round) record(i int, a node.Answer, reply bool) {
	before, after, founds := r.update(i, a, reply)
	if a.State != nil {
		r.nodes.copier.notice(i, a.State, r.Timeouts)
	}
	if founds {
		r.found()
	}
	if after != before {
		r.Obsolete.Store(true)
	}
	if after != before && r.then != nil {
		r.then(r)
	}
	if r.Kind == node.Renew && after == quorum.Granted {
		r.repair(i, after != before)
	}
}

// update counts an answer, and returns the result before and after it, and whether it has won a first use.
func (r *Round) update(i int, a node.Answer, reply bool) (before, after quorum.Result, founds bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before = r.result
	// A grant message can overtake the refusal that came before it.
	if r.answers[i].Verdict != quorum.Yes {
		r.answers[i] = a
		r.votes[i] = quorum.Vote{Verdict: a.Verdict, State: a.State}
	}
	if r.isOpen() {
		r.direct = reply && a.Verdict == quorum.Yes
		founds = r.recount()
	}
	// A caller whose attempt has not won also wants to know of each partial grant.
	if r.result != before || r.result == quorum.Refused {
		r.notify()
	}
	return before, r.result, founds
}

// isOpen reports whether the result can still change. Grants can come to a refused attempt as messages, and late replies
// to a renewal that has timed out.
func (r *Round) isOpen() bool {
	switch r.result {
	case quorum.Refused:
		return r.Kind == node.Acquire && !r.founding
	case quorum.Unavailable:
		return r.Kind == node.Renew
	default:
		return r.result == quorum.Undecided && !r.founding
	}
}

// recount updates the result. It returns true instead of granting a first use, whose markers must be founded first.
func (r *Round) recount() (founds bool) {
	count := r.count()
	switch result := r.decide(count); {
	case result == quorum.Granted && count.Founds():
		r.founding = true
	case result != quorum.Undecided:
		r.result = result
	}
	return r.founding
}

func (r *Round) ballot() quorum.Ballot {
	b := quorum.Ballot{Guard: r.nodes.guard, Term: r.Term, Votes: r.votes}
	if b.Guard.IsLong(r.Term.KeyLife) {
		b.Took = time.Since(r.Sent)
	}
	return b
}

func (r *Round) count() quorum.Count {
	for i, n := range r.nodes.all {
		r.votes[i].Failing = n.Failing()
	}
	b := r.ballot()
	return b.Count()
}

// found marks the markers that an attempt saw as those of a new deployment, and then grants the attempt.
func (r *Round) found() {
	r.users.Add(1) // for good
	requests := make([]*node.Request, len(r.ops))
	for i, a := range r.snapshot() {
		if a.State != nil {
			founded := a.State.Marker
			founded.Founded = true
			requests[i] = replaceMarker(a.State, founded)
		}
	}
	r.nodes.askEach(requests, quorum.DecideHeard, r.Timeouts, func(*Round) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.result = quorum.Granted
		r.direct = false
		r.notify()
	})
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
func (r *Round) Result() quorum.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result
}

// Finish waits for the result, which comes in bounded time, and with Unavailable says why. The round must not be used
// afterwards.
func (r *Round) Finish() (quorum.Result, error) {
	defer r.leave()
	for {
		switch result := r.Result(); result {
		case quorum.Undecided:
			<-r.changed
		case quorum.Unavailable:
			return result, r.Unavailable()
		default:
			return result, nil
		}
	}
}

// snapshot returns the answers so far.
func (r *Round) snapshot() []node.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]node.Answer(nil), r.answers...)
}

var errOutlasted = errors.New("a vote for a key that outlasts the quarantine must take less time than that (see WithQuarantine)")

// Unavailable says why votes are missing. It is final if so many of the causes are incurable that trying again is useless.
func (r *Round) Unavailable() *errs.Unavailable {
	r.mu.Lock()
	defer r.mu.Unlock()
	outage := &errs.Unavailable{}
	incurable := 0
	b := r.ballot()
	for i, a := range r.answers {
		fault := errs.Fault{Addr: r.nodes.all[i].Addr()}
		switch {
		case a.Fault != nil:
			fault = errs.Fault(*a.Fault)
		case a.State != nil && b.TooSlow():
			fault.Err = errOutlasted
		case a.State != nil:
			fault.Err = node.Recovering(r.nodes.guard, a.State, r.Term)
		}
		if fault.Err != nil {
			outage.Faults = append(outage.Faults, fault)
		}
		if node.Incurable(fault.Err) {
			incurable++
		}
	}
	outage.Final = quorum.Blocks(incurable, len(r.ops))
	return outage
}
