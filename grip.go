package quorlock

import (
	"container/list"
	"time"
)

// grip is one lease's use of one hold. The grips of a hold form a tree: each has one writing child at a time, or any
// number of reading ones. Its hold's mu guards the fields after parent.
type grip struct {
	lease  *Lease
	hold   *hold
	parent *grip // nil for the outermost

	done     bool       // its lease has let go
	children int        // those that are not done, or have children themselves
	readers  bool       // the children are readers
	waiting  *list.List // of sibling; made by the first to wait
}

// holdsOf returns the holds of the grips that pass a test.
func holdsOf(grips []grip, test func(*grip) bool) (holds []*hold) {
	for i := range grips {
		if test(&grips[i]) {
			holds = append(holds, grips[i].hold)
		}
	}
	return holds
}

// open lets the hold end g's lease. It returns false if the hold is over.
func (g *grip) open(now time.Time) bool {
	h := g.hold
	if g.parent == nil {
		return h.open(g, now)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.nested == nil {
		h.nested = map[*grip]struct{}{}
	}
	h.nested[g] = struct{}{}
	return h.err == nil
}

// retract undoes open, for a lease that could not open all its grips.
func (g *grip) retract() {
	h := g.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.parent == nil {
		h.root, h.keep = nil, time.Time{}
	}
}

func (g *grip) root() *grip {
	for g.parent != nil {
		g = g.parent
	}
	return g
}

// inUse reports whether g, or a lease nested in it, still has its hold.
func (g *grip) inUse() bool {
	g.hold.mu.Lock()
	defer g.hold.mu.Unlock()
	return !g.done || g.children > 0
}

// letGo ends g. The last grip of a hold to end releases it.
func (g *grip) letGo(inline bool) release {
	h := g.hold
	h.mu.Lock()
	g.done = true
	delete(h.nested, g)
	for g.done && g.children == 0 && g.parent != nil {
		g = g.parent
		if g.children--; g.children == 0 {
			g.admitWaiting()
		}
	}
	last := g.done && g.children == 0
	h.mu.Unlock()
	if !last {
		return release{}
	}
	return h.release(inline)
}
