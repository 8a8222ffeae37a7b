package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// hold is a lease that a caller relies on, or a lock that MinHold keeps.
type hold struct {
	workload.Hold
	process *process
	keys    []string
	kept    time.Time // set once the caller has let go
}

func (h *hold) until() time.Time {
	if h.kept.IsZero() {
		return h.Until()
	}
	return h.kept
}

// sharesEntryWith reports whether two readers of one process have the same validity, which two votes never give.
func (h *hold) sharesEntryWith(other *hold) bool {
	return h.Shared && h.process == other.process && h.keys[0] == other.keys[0] && h.until().Equal(other.until())
}

// onHold implements Workload.OnHold.
func (w *world) onHold(held workload.Hold) (over func(kept time.Time)) {
	h := &hold{Hold: held, keys: held.Names}
	w.do(func() {
		h.process = w.processes[slices.IndexFunc(w.processes, func(p *process) bool { return &p.Process == held.Process })]
		h.process.hasHeld = true
		w.notef("%s HOLDS %v (shared: %v) until %v", h.process.Name, h.keys, h.Shared, h.Until().Sub(w.start))
		if slices.ContainsFunc(w.holds, h.sharesEntryWith) {
			w.seen["shared read entries"]++
		}
		w.holds = append(w.holds, h)
		if time.Now().Equal(h.process.letGo) {
			w.seen["local handovers"]++
		}
		w.audit()
		w.ambush(h)
	})
	return func(kept time.Time) {
		w.do(func() {
			w.notef("%s LETS GO of %v (%v)", h.process.Name, h.keys, h.Err())
			h.kept = kept
			w.after(time.Until(kept), func() { w.holds = slices.DeleteFunc(w.holds, func(other *hold) bool { return other == h }) })
			if kept.IsZero() {
				h.kept = time.Now()
			}
			h.process.letGo = time.Now()
			w.haunt(h.process)
		})
	}
}

// audit checks that so many nodes back each lease, for all of its validity, that the rest are no majority. This finds a
// hole even if no rival happens to step through it.
func (w *world) audit() {
	if w.quarantine == 0 && w.losesData {
		return // without the guard there is no such promise
	}
	if w.blackedOut && slices.ContainsFunc(w.processes, func(p *process) bool { return p.joinedLate }) {
		return // a new process takes a blank majority for a new one. The history still shows if the others follow its lead
	}
	for _, h := range w.holds {
		until := h.until()
		if !time.Now().Before(until) {
			continue
		}
		for _, key := range h.keys {
			behind := 0
			for _, n := range w.nodes {
				if w.backs(n, key, h, until) {
					behind++
				}
			}
			if len(w.nodes)-behind >= quorum.Majority(len(w.nodes)) {
				w.failf("%s relies on %s until %v, with only %d nodes behind it", h.process.Name, key, until.Sub(w.start), behind)
			}
		}
	}
}

// backs reports whether no rival of h can count the vote of n before until.
func (w *world) backs(n *node, key string, h *hold, until time.Time) bool {
	end := n.clock(until)
	// On a quorum, a key that a node got soon after a loss is no help yet: it may have forgotten a vote for a rival.
	recovered := len(w.nodes) == 1 || w.blackedOut || time.Since(n.lost).Seconds() > w.quarantine.Seconds()*(1-maxDrift)
	if recovered && w.keeps(n.master.items, key, h, end) {
		return true
	}
	// The quarantine stands in for what a node has forgotten, until a copy has taken its place.
	for _, m := range n.forgotten {
		copied := !w.single && n.settled.After(m.at)
		if !copied && (m.covered.IsZero() || until.Before(m.covered)) && w.keeps(m.items, key, h, end.Add(m.offset-n.offset)) {
			return true
		}
	}
	// So it does for what an old master grants after a promotion.
	return n.failingOver && until.Before(n.covered) &&
		slices.ContainsFunc(n.servers, func(s *server) bool { return w.keeps(s.items, key, h, end) })
}

// checkEmpty fails if a master has a lock, a queue, a spent token or a record that would bring a lock back.
func (w *world) checkEmpty(when string) {
	for _, n := range w.nodes {
		s := n.master
		s.now = n.clock(time.Now()).UnixMilli()
		for key := range s.items {
			if it, ok := s.get(key); ok && !slices.Contains(lastingKeys, key) {
				w.failf("%s, %s still has %s: %v", when, s.name, key, it)
			}
		}
		for key, record := range s.items[recordsKey].fields {
			// Without eviction, a record only says where to look for a key.
			if end, _, _ := strings.Cut(record, " "); integer(end) > s.now && w.evicts {
				w.failf("%s, %s still has a record of %s: %v", when, s.name, key, record)
			}
		}
	}
}

// checkIdle fails if a Locker has a connection.
func (w *world) checkIdle(when string) {
	w.eachLink(func(l *link) {
		l.conns = l.openConns()
		if open := len(l.conns) + len(l.subscriptions); open > 0 {
			w.failf("%s, %s still has %d connections to %s", when, l.process.Name, open, l.node.name)
		}
	})
}
