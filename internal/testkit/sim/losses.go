package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/quorum"
)

// The ways in which a node loses its data.
const (
	flush       = "flushes"
	restart     = "empty restarts"
	restore     = "restarts from a snapshot"
	replacement = "replacements by a replica"
)

// mayBlank reports whether n may forget, by the rule that a majority is never blank at once.
func (w *world) mayBlank(n *node) bool {
	blank := 0
	for _, other := range w.nodes {
		if other == n || other.blank() {
			blank++
		}
	}
	return blank < quorum.Majority(len(w.nodes))
}

// mayLoseData reports whether the guarantee covers a restart or flush of n now.
func (w *world) mayLoseData(n *node) bool {
	switch {
	case !w.losesData:
		return false
	case !w.single:
		return w.mayBlank(n)
	case w.keys == mixedKeys: // a long key that nobody renews would be gone
		return false
	}
	return w.allKnowMarker()
}

// allKnowMarker is false if a new process could be the first to find one server blank.
func (w *world) allKnowMarker() bool {
	return !slices.ContainsFunc(w.running(), func(p *process) bool { return !p.hasHeld })
}

// loseData makes n forget, in any way and only within the guarantee.
func (w *world) loseData(n *node) {
	if !w.mayLoseData(n) {
		return
	}
	ways := []string{flush, restart}
	if w.info != infoForbidden { // or old data would look like the present
		ways = append(ways, restore)
	}
	if w.info != infoForbidden && !w.single {
		ways = append(ways, replacement)
	}
	downtime := w.dice.skewed(w.ttl / 2)
	if w.mixed() {
		// Against a caller with a shorter TTL, a long lease needs its holder, or another node that knows it, within reach.
		w.mendNetwork()
		downtime /= 4
	}
	w.wipe(n, pick(w.dice, ways...), downtime)
}

// mayBlackOut reports whether all nodes of a quorum may forget at once. Lockers that know them then refuse to lock.
func (w *world) mayBlackOut() bool {
	stranger := func(p *process) bool {
		return slices.ContainsFunc(p.links, func(l *link) bool { return l.clockKnown == 0 })
	}
	return !w.single && w.losesData && w.keys == shortKeys && w.quarantine > 0 && !slices.ContainsFunc(w.running(), stranger)
}

func (w *world) blackOut() {
	w.fault("blackouts", "all nodes")
	w.blackedOut = true
	for _, n := range w.nodes {
		w.wipe(n, pick(w.dice, flush, restart), w.dice.skewed(w.ttl/2))
	}
}

func (w *world) wipe(n *node, way string, downtime time.Duration) {
	s := n.master
	w.fault(way, s.name)
	n.forget(s, time.Time{})
	n.lost, n.settled = time.Now(), time.Time{}
	defer w.announceUpheaval()
	if w.jumps && w.storm != nil && w.dice.chance(0.5) {
		w.later(downtime+w.dice.skewed(w.ttl), func() { w.jumpClock(n) }) // as NTP does after a reboot
	}
	switch way {
	case flush:
		s.items = map[string]item{}
		s.writes++
		s.replicate()
		return
	case restart:
		s.boot(nil)
	case restore:
		s.boot(s.snapshot)
		if s.hadReplica {
			s.previousID = s.newID() // Redis 7 takes it from the snapshot, so this looks like a promotion
		}
	case replacement:
		s.boot(s.snapshot)
		s.started, s.previousID = w.start.Add(-time.Hour), s.newID()
	}
	w.takeDown(s, downtime)
	s.hadReplica = false
	for _, replica := range n.servers {
		if replica.master == s {
			w.reattach(replica, downtime+w.dice.upTo(time.Second))
		}
	}
}

func (w *world) announceUpheaval() {
	close(w.upheaval)
	w.upheaval = make(chan struct{})
}

// evict removes some of the keys that have a TTL. It spares spent tokens, which have no record: without its entry, a token
// can be resumed again if a late copy of its acquire takes the free lock.
func (w *world) evict(n *node) {
	s := n.master
	for _, key := range slices.Sorted(maps.Keys(s.items)) {
		if s.items[key].expires != 0 && !strings.HasPrefix(key, reserved+"spent") && w.dice.chance(0.7) {
			w.fault("evictions", key+" on "+s.name)
			s.remove(key)
		}
	}
	s.replicate()
	w.audit()
}

// jumpClock steps the clock of n, forward by so much that every Locker can see it whatever delays it meets, or back.
func (w *world) jumpClock(n *node) {
	i := slices.Index(w.nodes, n)
	unaware := func(p *process) bool { return p.links[i].clockKnown <= n.jumps }
	if slices.ContainsFunc(w.running(), unaware) || len(w.nodes) > 1 && !w.mayBlank(n) {
		return
	}
	n.jumps++
	if w.dice.chance(0.3) {
		w.fault("clocks set back", n.name)
		n.offset -= w.dice.upTo(2 * w.ttl)
		return
	}
	w.fault("clocks set forward", n.name)
	for _, s := range n.servers {
		n.forget(s, time.Time{})
	}
	n.jumped = time.Now()
	n.offset += 3*time.Second + 20*w.ttl + time.Since(w.start)/25
}
