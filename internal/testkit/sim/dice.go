package sim

import (
	"math/rand/v2"
	"time"
)

// dice is one stream of a schedule's choices. Each link and caller has its own, so that the order in which goroutines
// happen to run does not change who draws what.
type dice struct{ *rand.Rand }

func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(limit)))
}

// skewed is upTo, with short times more likely than long ones.
func (d dice) skewed(limit time.Duration) time.Duration { return d.upTo(limit >> d.IntN(7)) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
