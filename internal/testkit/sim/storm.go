package sim

import (
	"maps"
	"time"
)

// hazards has the probability of each fault for one kind of packet.
type hazards struct{ lose, delay, repeat float64 }

// weather is how the network treats packets. It is zero between storms.
type weather struct {
	requests, replies, messages hazards
	resets                      float64 // of a connection, after a command
	echoes                      float64 // of a holder's commands, after it has let go
}

// storm is a time in which any fault within the guarantee may strike.
type storm struct {
	ambushes      float64 // of a new holder
	networkIsSafe bool    // for the rest of the storm
}

// brew starts a storm. Most kinds of fault are off in any one storm, so that the others go deep.
func (w *world) brew(length time.Duration) {
	d := w.dice
	rate := func(high float64) float64 { return pick(d, 0, 0, high/4, high) }
	w.storm, w.weather = &storm{ambushes: rate(1)}, weather{
		requests: hazards{rate(0.15), rate(0.3), rate(0.6)},
		replies:  hazards{lose: rate(0.15), delay: rate(0.3)},
		messages: hazards{rate(0.5), rate(0.8), rate(0.8)},
		resets:   rate(0.05),
		echoes:   rate(0.8),
	}
	w.notef("a storm of %v: %+v %+v", length, *w.storm, w.weather)
	// Processes that see different majorities are what makes a single node's word decisive.
	if d.chance(0.5) {
		for _, p := range w.processes {
			for _, i := range d.Perm(len(p.links))[:(len(p.links)-1)/2] {
				w.partition(p.links[i], pick(d, length, d.upTo(length)))
			}
		}
	}
	for range d.IntN(6) {
		w.later(d.upTo(length), w.strikeNetwork)
	}
	for range d.IntN(4) {
		w.later(d.upTo(length), func() { w.strikeNode(pick(d, w.nodes...)) })
	}
	w.after(length, w.calm)
}

// later schedules a fault, unless the storm is over by then.
func (w *world) later(d time.Duration, fault func()) {
	current := w.storm
	w.after(d, func() {
		if w.storm == current {
			fault()
		}
	})
}

func (w *world) eachLink(f func(*link)) {
	for _, p := range w.processes {
		for _, l := range p.links {
			f(l)
		}
	}
}

// calm ends a storm. Packets that it held up are still on their way, and connections that it silenced stay so.
func (w *world) calm() {
	w.notef("calm")
	w.storm = nil
	w.clearNetwork()
}

func (w *world) clearNetwork() {
	w.weather = weather{}
	w.eachLink(func(l *link) { l.cut, l.stalled, l.slow, l.handshake = time.Time{}, time.Time{}, 0, 0 })
	for _, n := range w.nodes {
		n.master.down = false
	}
}

// mendNetwork makes every node reachable at once, and keeps it so for the rest of the storm.
func (w *world) mendNetwork() {
	w.notef("the network mends")
	w.storm.networkIsSafe = true
	w.clearNetwork()
	for _, arrive := range w.late {
		w.after(0, arrive)
	}
	w.late = nil
	w.eachLink(func(l *link) { l.reset(true) })
}

// strikeNetwork makes one fault at random that keeps a process from a node.
func (w *world) strikeNetwork() {
	d := w.dice
	i, p, length := d.IntN(len(w.nodes)), pick(d, w.processes...), d.upTo(2*w.ttl)
	n, l := w.nodes[i], p.links[i]
	if w.storm.networkIsSafe {
		return
	}
	switch d.IntN(10) {
	case 0, 1:
		w.partition(l, length)
	case 2:
		w.isolate(p, length)
	case 3:
		w.fault("freezes", n.name)
		for _, p := range w.processes {
			p.links[i].stalled = time.Now().Add(length)
		}
	case 4:
		w.fault("outages", n.name)
		w.takeDown(n.master, length)
	case 5:
		w.stop(p)
	case 6:
		w.dropConnections(p)
	case 7:
		w.slowAnswers(p, w.nodeTimeout/2+d.upTo(w.nodeTimeout), length)
	case 8:
		w.slowHandshakes(p, d.upTo(4*w.nodeTimeout), length)
	case 9:
		w.dropSubscriptions(p)
	}
}

// strikeNode makes one fault at random that touches the data of n.
func (w *world) strikeNode(n *node) {
	d := w.dice
	switch {
	case w.evicts && d.chance(0.5):
		w.evict(n)
	case w.jumps && d.chance(0.6):
		w.jumpClock(n)
	case w.replicas > 0 && d.chance(0.35):
		w.troubleReplica(n)
	case w.replicas > 0 && d.chance(0.7):
		w.failOver(n, pick(d, crashFailover, sentinelFailover, sentinelFailover, movedAddress))
	case w.mayBlackOut() && d.chance(0.3):
		w.blackOut()
	case d.chance(0.2):
		n.master.snapshot = maps.Clone(n.master.items)
	default:
		w.loseData(n)
	}
}

// ambush aims at a new holder what random faults seldom hit: a node that voted for it forgets, or the holder goes.
func (w *world) ambush(h *hold) {
	d := w.dice
	if w.storm == nil || !d.chance(w.storm.ambushes) {
		return
	}
	n := pick(d, w.nodes...)
	switch d.IntN(8) {
	case 0:
		n.master.snapshot = maps.Clone(n.master.items)
	case 1:
		w.later(d.skewed(w.ttl), func() { w.stop(h.process) })
	case 2:
		w.later(d.skewed(w.ttl), func() { w.isolate(h.process, d.upTo(2*w.ttl)) })
	case 3, 4:
		if w.keys == equalLongKeys && len(w.nodes) > 2 {
			w.later(d.skewed(w.ttl), func() { w.hideLongKey(h, n) })
			return
		}
		fallthrough
	default:
		if w.keeps(n.master.items, h.keys[0], h, n.clock(time.Now())) {
			w.later(d.skewed(w.ttl), func() { w.strikeNode(n) })
		}
	}
}

// hideLongKey makes n forget the key of h, and keeps the copies from all who could bring it back: its holder is cut off,
// and so are the other nodes that have it.
func (w *world) hideLongKey(h *hold, n *node) {
	if !w.mayLoseData(n) {
		return
	}
	w.loseData(n)
	w.isolate(h.process, w.longest)
	w.eachLink(func(l *link) {
		if other := l.node; other != n && w.keeps(other.master.items, h.keys[0], h, other.clock(time.Now())) {
			w.partition(l, w.longest)
		}
	})
}

// haunt repeats one of p's recent pipelines to every node at about the same time, which chance alone seldom does.
func (w *world) haunt(p *process) {
	if !w.dice.chance(w.echoes) {
		return
	}
	w.fault("echoes", p.Name)
	back, delay := 1+w.dice.IntN(3), w.dice.upTo(w.ttl/4)
	for _, l := range p.links {
		if len(l.sent) >= back {
			r := l.sent[len(l.sent)-back]
			w.after(delay, func() { l.replay(r) })
		}
	}
}

func (w *world) partition(l *link, length time.Duration) {
	end, between := time.Now().Add(length), l.process.Name+" to "+l.node.name+" for "+length.String()
	if w.dice.chance(0.7) {
		w.fault("links cut", between)
		l.cut = end
	} else {
		w.fault("links stalled", between)
		l.stalled = end
	}
}

func (w *world) isolate(p *process, length time.Duration) {
	if w.storm.networkIsSafe {
		return
	}
	for _, l := range p.links {
		w.partition(l, length)
	}
}

// takeDown makes s refuse connections, and breaks those that it has.
func (w *world) takeDown(s *server, length time.Duration) {
	s.down = true
	s.hangUp()
	w.after(length, func() {
		if s == s.node.master { // one that was replaced meanwhile comes back when it is demoted
			s.down = false
		}
	})
}

func (w *world) dropConnections(p *process) {
	w.fault("half-open connections", p.Name)
	for _, l := range p.links {
		l.dropSilently()
	}
}

func (w *world) dropSubscriptions(p *process) {
	w.fault("silent subscriptions", p.Name)
	for _, l := range p.links {
		l.deafen()
	}
}

// slowAnswers adds to each round trip of p.
func (w *world) slowAnswers(p *process, extra, length time.Duration) {
	w.fault("slow answers", p.Name+" by "+extra.String())
	for _, l := range p.links {
		l.slow = extra / 2
		w.after(length, func() { l.slow = 0 })
	}
}

// slowHandshakes breaks the connections of p, and makes new ones take long.
func (w *world) slowHandshakes(p *process, extra, length time.Duration) {
	w.fault("slow handshakes", p.Name+" by "+extra.String())
	for _, l := range p.links {
		l.handshake = extra
		l.reset(false)
		w.after(length, func() { l.handshake = 0 })
	}
}
