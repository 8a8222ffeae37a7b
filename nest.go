package quorlock

import (
	"errors"
	"time"
)

// grip is one lease's use of one hold. The grips of a hold form a tree: each has one writing child at a time, or any
// number of reading ones. Its hold's mu guards the fields after parent.
type grip struct {
	lease  *Lease
	hold   *hold
	parent *grip // nil for the outermost

	done     bool          // its lease has let go
	children int           // those that are not done, or have children themselves
	readers  bool          // the children are readers
	vacant   chan struct{} // wakes one waiting child; made by the first to wait
}

// nest makes g a child of the grip on name that the context owns. It returns false if there is none.
func (c *call) nest(g *grip, name string, wait bool) (bool, error) {
	for {
		parent, err := c.owned(name)
		if parent == nil {
			return false, err
		}
		if err := c.ctx.Err(); err != nil {
			return false, gaveUp(ErrLocked, err)
		}
		adopted, vacant := parent.adopt(g)
		switch {
		case adopted:
			return true, nil
		case vacant == nil: // it has just ended
		case !wait:
			return false, errSibling
		default:
			c.waited = true
			if err := c.awaitSibling(parent, vacant); err != nil {
				return false, err
			}
		}
	}
}

// owned returns the innermost grip on name in the context that is still held.
func (c *call) owned(name string) (*grip, error) {
	for o := ownerOf(c.ctx); o != nil; o = o.outer {
		g := o.lease.grip(name)
		if g == nil || o.lease.mutex.locker != c.locker {
			continue
		}
		switch err := o.lease.Err(); {
		case errors.Is(err, ErrReleased):
		case err != nil:
			return nil, err
		case o.lease.mutex.shared && !c.shared:
			return nil, invalidf("a write lock inside a read lock on the same name would wait for itself")
		default:
			return g, nil
		}
	}
	return nil, nil
}

func (c *call) awaitSibling(parent *grip, vacant chan struct{}) error {
	select {
	case <-vacant:
		if c.ctx.Err() == nil {
			return nil
		}
		signal(vacant)
	case <-parent.lease.Done():
		return nil
	case <-c.ctx.Done():
	}
	if _, err := c.owned(parent.hold.name); err != nil {
		return err
	}
	return gaveUp(errSibling, c.ctx.Err())
}

// adopt makes child a child of g. If siblings are in the way, it returns the channel to wait on.
func (g *grip) adopt(child *grip) (adopted bool, vacant chan struct{}) {
	h, shared := g.hold, child.lease.mutex.shared
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.done || h.err != nil {
		return false, nil
	}
	if g.children > 0 && (!shared || !g.readers) {
		if g.vacant == nil {
			g.vacant = make(chan struct{}, 1)
		}
		return false, g.vacant
	}
	g.children++
	if g.readers = shared; shared {
		signal(g.vacant) // the next in line may be a reader too
	}
	child.hold, child.parent = h, g
	return true, nil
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
		h.root, h.since, h.keep = nil, time.Time{}, time.Time{}
	}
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
			signal(g.vacant)
		}
	}
	last := g.done && g.children == 0
	h.mu.Unlock()
	if !last {
		return release{}
	}
	return h.release(inline)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
