package quorum

// Result is what a question comes to. Each function below decides one kind of question, as soon as that is certain.
type Result uint8

// The results.
const (
	Undecided   Result = iota
	Granted            // enough nodes said yes
	Refused            // too many said no
	Unavailable        // too few could vote
)

// DecideAttempt decides an acquire. It tells a lock that others have from one that this caller could not get even if it
// were free.
func DecideAttempt(c Count) Result {
	likely := c.withoutFailing()
	switch {
	case c.Outcome() == Won:
		return Granted
	case c.ifFree().Outcome() == Lost:
		return Unavailable
	case c.No == 0 || likely.Outcome() != Lost:
		return Undecided // the working nodes may still grant it
	case Blocks(c.No, c.Nodes) || likely.ifFree().Outcome() == Won:
		return Refused // the refusals are what is in its way
	}
	return Undecided
}

// Founds reports whether an acquire that has won is a quorum's first use. Its markers are then founded, which makes those
// nodes trusted at once. Safety does not need that: a node that misses it waits for its quarantine.
func (c Count) Founds() bool { return c.brandNew && c.byTrust() != Won }

// DecideSupport decides a renewal, a resume or either step of a fence.
func DecideSupport(c Count) Result {
	switch {
	case c.Outcome() == Won:
		return Granted
	case Blocks(c.No, c.Nodes):
		return Refused
	case c.Outcome() == Lost && !Blocks(c.No+c.Pending, c.Nodes):
		return Unavailable
	}
	return Undecided
}

// DecideRelease is satisfied once a majority lacks the key, and Refused if a majority lacked it already.
func DecideRelease(c Count) Result {
	switch need := Majority(c.Nodes); {
	case c.Yes >= need:
		return Granted
	case c.No >= need:
		return Refused
	}
	return DecideSurvey(c)
}

// DecideSurvey hears every working node, and needs a majority to answer.
func DecideSurvey(c Count) Result {
	switch Tally(Majority(c.Nodes), c.Yes+c.No, c.Pending) {
	case Lost:
		return Unavailable
	case Won:
		return DecideHeard(c)
	default:
		return Undecided
	}
}

// DecideHeard only waits for every working node.
func DecideHeard(c Count) Result {
	if c.withoutFailing().Pending > 0 {
		return Undecided
	}
	return Granted
}

// DecideFence returns the fence that a winning vote has drawn, given each node's counter, or 0 for a node that drew none.
//
// It is settled if the nodes that have that very number would win by themselves: the next holder's vote then includes
// one of them. If the nodes that drew anything would not win, there is no fence, and it returns 0.
func DecideFence(b Ballot, counters []int64) (fence int64, settled bool) {
	for i, n := range counters {
		if b.Votes[i].Verdict == Yes {
			fence = max(fence, n)
		}
	}
	if !b.winsWith(counters, 1) {
		return 0, false
	}
	return fence, b.winsWith(counters, fence)
}

// winsWith reports whether the nodes whose counters have reached floor are a trusted majority, or all nodes.
func (b Ballot) winsWith(counters []int64, floor int64) bool {
	votes := make([]Vote, len(b.Votes))
	for i, v := range b.Votes {
		votes[i] = v
		if counters[i] < floor {
			votes[i] = Vote{Verdict: Unknown}
		}
	}
	b.Votes = votes
	b.Term.Acquire = false
	return b.Count().Outcome() == Won
}
