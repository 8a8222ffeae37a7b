package quorlock

import (
	"cmp"
	"container/list"
	"errors"
)

// nest makes g a child of the grip on name that the context owns. It returns false, nil if there is none and the
// call may go on to Redis.
func (c *call) nest(g *grip, name string, wait bool) (bool, error) {
	for {
		parent, err := c.owned(name)
		if parent == nil {
			return false, cmp.Or(err, abandoned(c.ctx))
		}
		if err := c.ctx.Err(); err != nil {
			return false, gaveUp(ErrLocked, err)
		}
		switch place, err := parent.adopt(g, wait); {
		case err != nil:
			return false, err
		case place != nil:
			c.waited = true
			c.awaitSiblings(parent, place)
			if g.parent == nil && c.ctx.Err() != nil && parent.lease.Err() == nil {
				return false, gaveUp(errSibling, c.ctx.Err())
			}
		}
		if g.parent != nil {
			return true, nil
		}
		// The parent has ended. The next turn finds out how.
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

// sibling is a grip that waits to become a child.
type sibling struct {
	grip    *grip
	adopted chan struct{}
}

// awaitSiblings waits in parent's list, and leaves it. An adoption at the last moment stands.
func (c *call) awaitSiblings(parent *grip, place *list.Element) {
	select {
	case <-place.Value.(sibling).adopted:
	case <-parent.lease.Done():
	case <-c.ctx.Done():
	}
	parent.hold.mu.Lock()
	defer parent.hold.mu.Unlock()
	parent.waiting.Remove(place)
}

// adopt makes child a child of g, unless g has ended. If siblings are in the way, it returns child's place in the list.
func (g *grip) adopt(child *grip, wait bool) (*list.Element, error) {
	g.hold.mu.Lock()
	defer g.hold.mu.Unlock()
	switch {
	case g.done || g.hold.err != nil || g.admit(child):
		return nil, nil
	case !wait:
		return nil, errSibling
	case g.waiting == nil:
		g.waiting = list.New()
	}
	return g.waiting.PushBack(sibling{child, make(chan struct{})}), nil
}

func (g *grip) admit(child *grip) bool {
	shared := child.lease.mutex.shared
	if g.children > 0 && (!shared || !g.readers) {
		return false
	}
	g.children++
	g.readers = shared
	child.hold, child.parent = g.hold, g
	return true
}

// admitWaiting adopts the first waiting sibling, and with a reader all other readers.
func (g *grip) admitWaiting() {
	if g.waiting == nil || g.done {
		return
	}
	for place := g.waiting.Front(); place != nil && (g.children == 0 || g.readers); {
		s, next := place.Value.(sibling), place.Next()
		if g.admit(s.grip) {
			g.waiting.Remove(place)
			close(s.adopted)
		}
		place = next
	}
}
