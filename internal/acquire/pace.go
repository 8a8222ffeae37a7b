package acquire

import "runtime"

// wave is how many callers of a flood start before the process's other goroutines get a turn.
const wave = 1 << 16

// Pace comes before a call, and lets a flood of callers in by waves. Go runs goroutines in order, and starting a million
// calls takes longer than a lease lasts: most of that is the growth of their stacks. The answer to a renewal would wait
// behind them all. A caller that only yields costs next to nothing, so this must come before any large stack frame.
func (e *Engine) Pace() {
	for e.calls.Count() >= wave {
		place := e.arrivals.Add(1)
		if place <= wave {
			return
		}
		runtime.Gosched()
		if place == wave+1 {
			e.arrivals.Store(0) // all that were ready to run have had their turn
		}
	}
}
