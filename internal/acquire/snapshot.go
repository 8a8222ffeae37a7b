package acquire

import (
	"slices"

	"github.com/quorlock/quorlock/internal/held"
)

// Snapshot returns the valid leases and the blocked calls of this Locker, in no order.
func (e *Engine) Snapshot() ([]*held.Lease, []Blocked) {
	leases := slices.DeleteFunc(e.keeper.Leases(), func(l *held.Lease) bool { return l.Spec().Internal })
	blocked := e.blocked.list()

	byGoroutine := map[int64][]*held.Lease{}
	for _, l := range leases {
		byGoroutine[l.Owner()] = append(byGoroutine[l.Owner()], l)
	}
	graph := waitGraph{holders: map[string][]*vertex{}, writers: map[string]bool{}, wants: map[want]*vertex{}}
	calls := make([]*vertex, len(blocked))
	for i := range blocked {
		b := &blocked[i]
		calls[i] = graph.add(b, byGoroutine[b.Caller.Goroutine])
		for l := range held.Owned(b.Ctx) {
			if l.Err() == nil {
				b.Holds = append(b.Holds, l.Spec().Names...)
			}
		}
		slices.Sort(b.Holds)
		b.Holds = slices.Compact(b.Holds)
	}
	graph.connect()
	for i, v := range calls {
		graph.visit(v)
		blocked[i].Deadlock = v.inCycle
	}
	return leases, blocked
}

// waitGraph has an edge from each blocked call to what it wants, and from that to each blocked call whose goroutine is
// in the way. What a call holds only through its context does not count: the goroutine that has it may be running.
type waitGraph struct {
	holders map[string][]*vertex // blocked calls by the names that they hold
	writers map[string]bool      // the names that one of them holds for writing
	wants   map[want]*vertex

	visited int
	stack   []*vertex
}

type want struct {
	name   string
	shared bool
}

type vertex struct {
	edges      []*vertex
	index, low int // as in Tarjan's algorithm; 0 until it is visited
	onStack    bool
	inCycle    bool
}

// add makes a vertex of b, whose goroutine has the given leases, and puts their names into b.Holds.
func (g *waitGraph) add(b *Blocked, leases []*held.Lease) *vertex {
	v := &vertex{}
	hold := func(names []string, shared bool) {
		b.Holds = append(b.Holds, names...)
		for _, name := range names {
			g.holders[name] = append(g.holders[name], v)
			g.writers[name] = g.writers[name] || !shared
		}
	}
	for _, l := range leases {
		hold(l.Spec().Names, l.Spec().Shared)
	}
	if !b.Local && b.Spec.Pool == "" {
		hold(b.Spec.Names[:slices.Index(b.Spec.Names, b.Name)], b.Spec.Shared)
		w := want{b.Name, b.Spec.Shared}
		if g.wants[w] == nil {
			g.wants[w] = &vertex{}
		}
		v.edges = []*vertex{g.wants[w]}
	}
	return v
}

// connect adds the edges from what is wanted. Readers are in a reader's way only through a writer that waits for them.
func (g *waitGraph) connect() {
	for w, v := range g.wants {
		writer := g.wants[want{name: w.name}]
		switch {
		case !w.shared || g.writers[w.name]:
			v.edges = g.holders[w.name]
		case writer != nil:
			v.edges = []*vertex{writer}
		}
	}
}

// visit marks the vertices that are in a cycle, by Tarjan's algorithm for strongly connected components.
func (g *waitGraph) visit(v *vertex) {
	if v.index != 0 {
		return
	}
	g.visited++
	v.index = g.visited
	v.low = g.visited
	v.onStack = true
	start := len(g.stack)
	g.stack = append(g.stack, v)
	for _, next := range v.edges {
		g.visit(next)
		if next.onStack {
			v.low = min(v.low, next.low)
		}
	}
	if v.low == v.index {
		component := g.stack[start:]
		g.stack = g.stack[:start]
		for _, member := range component {
			member.onStack = false
			member.inCycle = len(component) > 1
		}
	}
}
