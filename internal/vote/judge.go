package vote

import "github.com/quorlock/quorlock/internal/node"

// blocks reports whether so many nodes are against that no majority is left.
func blocks(against, nodes int) bool { return nodes-against < Majority(nodes) }

// judgeAttempt tells a lock that others have from one that this caller could not get even if it were free.
func judgeAttempt(r *Round) Result {
	b := r.ballot()
	outcome, found := r.panel.Count(b)
	switch {
	case found:
		return Founding
	case outcome == Won:
		return Granted
	case b.With(node.No) == 0:
		return once(outcome == Lost, Unavailable)
	}
	b.lenient = true
	if ifFree, _ := r.panel.Count(b); ifFree == Lost {
		return Unavailable
	}
	b = r.present()
	if outcome, _ = r.panel.Count(b); outcome != Lost {
		return Undecided
	}
	certain := blocks(b.With(node.No), b.Len())
	b.lenient = true
	ifFree, _ := r.panel.Count(b)
	return once(certain || ifFree == Won, Refused)
}

// judgeSupport decides a renewal, a resume or the first step of a fence.
func judgeSupport(r *Round) Result {
	outcome, _ := r.panel.Count(r.ballot())
	return support(r, outcome)
}

// judgeMajority decides the second step of a fence, which needs no trust: a forgotten counter starts from the clock.
func judgeMajority(r *Round) Result { return support(r, r.ballot().Plain(node.Yes)) }

func support(r *Round, outcome Outcome) Result {
	if outcome == Won {
		return Granted
	}
	b := r.ballot()
	no := b.With(node.No)
	if blocks(no, b.Len()) {
		return Refused
	}
	return once(outcome == Lost && !blocks(no+b.With(node.Pending), b.Len()), Unavailable)
}

// judgeRelease is satisfied once a majority lacks the key, and Refused if a majority lacked it already.
func judgeRelease(r *Round) Result {
	b := r.ballot()
	yes, no := b.With(node.Yes), b.With(node.No)
	switch need := Majority(b.Len()); {
	case yes >= need:
		return Granted
	case no >= need:
		return Refused
	case yes+no >= need:
		return once(r.present().With(node.Pending) == 0, Granted)
	default:
		return once(Tally(need, yes+no, b.With(node.Pending)) == Lost, Unavailable)
	}
}

// judgeAll hears every working node, and needs a majority to answer.
func judgeAll(r *Round) Result {
	b := r.ballot()
	switch Tally(Majority(b.Len()), b.With(node.Yes)+b.With(node.No), b.With(node.Pending)) {
	case Lost:
		return Unavailable
	case Won:
		return once(r.present().With(node.Pending) == 0, Granted)
	default:
		return Undecided
	}
}

// judgeHeard waits for the given nodes only.
func judgeHeard(nodes uint64) func(*Round) Result {
	return func(r *Round) Result {
		b := r.present()
		b.absent |= ^nodes
		return once(b.With(node.Pending) == 0, Granted)
	}
}

// once returns result if it is certain, and otherwise Undecided.
func once(certain bool, result Result) Result {
	if certain {
		return result
	}
	return Undecided
}
