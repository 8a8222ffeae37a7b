// Package quorum makes every decision that safety depends on: which votes win, how long a lease is valid, and when a
// node that may have lost data is trusted again. It is pure: no I/O, clock, lock or goroutine.
//
// A single server is a quorum of one. docs/algorithm.md walks through the rules.
package quorum

// Outcome is the state of a count.
type Outcome uint8

// The outcomes, from worst to best.
const (
	Lost Outcome = iota
	Open
	Won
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

// Blocks reports whether so many nodes are against that no majority is left.
func Blocks(against, nodes int) bool { return nodes-against < Majority(nodes) }
