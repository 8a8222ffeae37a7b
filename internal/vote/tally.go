// Package vote puts questions to all of a Locker's nodes at once, and decides each as soon as its outcome is certain.
// A single server is a quorum of one.
package vote

// Outcome is the state of a count.
type Outcome uint8

// The outcomes.
const (
	Open Outcome = iota
	Won
	Lost
)

// Tally counts a vote that needs so many yeses, with pending answers still to come.
func Tally(need, yes, pending int) Outcome {
	switch {
	case yes >= need:
		return Won
	case yes+pending >= need:
		return Open
	}
	return Lost
}

// Majority returns the smallest majority of n.
func Majority(n int) int { return n/2 + 1 }
