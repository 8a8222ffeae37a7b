package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/quorlock/quorlock/internal/vote"
)

// hazards has the probability of each fault for one kind of packet.
type hazards struct{ lose, delay, repeat float64 }

// weather is how a storm treats packets and holders.
type weather struct {
	requests, replies, messages hazards
	resets                      float64 // of a connection, after a command
	ambushes                    float64 // of a new holder
	echoes                      float64 // of a holder's commands, after it has let go
}

// brew starts a storm. Most kinds of fault are off in any one storm, so that the others go deep.
func (w *world) brew(length time.Duration) {
	d := w.dice
	rate := func(high float64) float64 { return pick(d, 0, 0, high/4, high) }
	w.stormy, w.weather = true, weather{
		requests: hazards{rate(0.15), rate(0.3), rate(0.6)},
		replies:  hazards{lose: rate(0.15), delay: rate(0.3)},
		messages: hazards{rate(0.5), rate(0.8), rate(0.8)},
		resets:   rate(0.1),
		ambushes: rate(1),
		echoes:   rate(0.8),
	}
	w.notef("a storm of %v: %+v", length, w.weather)
	// Processes that see different majorities are what makes a single node's word decisive.
	if d.chance(0.5) {
		for _, p := range w.processes {
			for _, i := range d.Perm(len(p.links))[:(len(p.links)-1)/2] {
				w.partition(p.links[i], d.upTo(length))
			}
		}
	}
	for range d.IntN(6) {
		w.later(d.upTo(length), w.strike)
	}
	w.after(length, w.calm)
}

// later schedules a fault, unless the storm is over by then.
func (w *world) later(d time.Duration, fault func()) {
	w.after(d, func() {
		if w.stormy {
			fault()
		}
	})
}

func (w *world) calm() {
	w.notef("calm")
	w.stormy = false
	for _, p := range w.processes {
		for _, l := range p.links {
			l.cut, l.stalled, l.server.down = time.Time{}, time.Time{}, false
		}
	}
}

func (w *world) fault(kind, victim string) {
	w.faults[kind]++
	w.notef("%s: %s", kind, victim)
}

// strike makes one fault at random.
func (w *world) strike() {
	d := w.dice
	i, p, length := d.IntN(len(w.servers)), pick(d, w.processes...), d.upTo(2*ttl)
	s := w.servers[i]
	switch d.IntN(9) {
	case 0, 1:
		w.partition(p.links[i], length)
	case 2:
		w.isolate(p, length)
	case 3:
		w.fault("freezes", s.name)
		for _, p := range w.processes {
			p.links[i].stalled = time.Now().Add(length)
		}
	case 4:
		w.fault("outages", s.name)
		w.takeDown(s, length)
	case 5:
		s.snapshot = maps.Clone(s.items)
	case 6, 7:
		w.loseData(s)
	case 8:
		w.stop(p)
	}
}

// ambush aims at a new holder what random faults seldom hit: a node that voted for it forgets, or the holder goes.
func (w *world) ambush(h *hold) {
	d := w.dice
	if !w.stormy || !d.chance(w.ambushes) {
		return
	}
	s := pick(d, w.servers...)
	switch d.IntN(8) {
	case 0:
		s.snapshot = maps.Clone(s.items)
	case 1:
		w.later(d.skewed(ttl), func() { w.stop(h.process) })
	case 2:
		w.later(d.skewed(ttl), func() { w.isolate(h.process, d.upTo(2*ttl)) })
	default:
		if s.keeps(s.items, h.Names[0], h.process, time.Now()) {
			w.later(d.skewed(ttl), func() { w.loseData(s) })
		}
	}
}

// haunt repeats one of p's recent pipelines to every node at about the same time, which chance alone seldom does.
func (w *world) haunt(p *process) {
	if !w.stormy || !w.dice.chance(w.echoes) {
		return
	}
	w.fault("echoes", p.Name)
	back, delay := 1+w.dice.IntN(3), w.dice.upTo(ttl/4)
	for _, l := range p.links {
		if len(l.sent) >= back {
			pipeline := l.sent[len(l.sent)-back]
			w.after(delay, func() { l.serve(pipeline, nil, func(outcome) {}) })
		}
	}
}

func (w *world) partition(l *link, length time.Duration) {
	if end := time.Now().Add(length); w.dice.chance(0.7) {
		w.faults["links cut"]++
		w.notef("%s is cut off from %s for %v", l.process.Name, l.server.name, length)
		l.cut = end
	} else {
		w.faults["links stalled"]++
		w.notef("%s is stalled to %s for %v", l.process.Name, l.server.name, length)
		l.stalled = end
	}
}

func (w *world) isolate(p *process, length time.Duration) {
	for _, l := range p.links {
		w.partition(l, length)
	}
}

// takeDown makes s refuse connections, and breaks those that it has.
func (w *world) takeDown(s *server, length time.Duration) {
	s.down = true
	for _, sub := range s.channels {
		sub.cut()
	}
	w.after(length, func() { s.down = false })
}

// loseData makes s forget, unless that would leave a majority blank, which is outside the guarantee.
func (w *world) loseData(s *server) {
	blank := 0
	for _, other := range w.servers {
		if other == s || other.blank() {
			blank++
		}
	}
	if blank >= vote.Majority(len(w.servers)) {
		return
	}
	s.lost, s.marked, s.forgotten = time.Now(), time.Time{}, append(s.forgotten, maps.Clone(s.items))
	switch w.dice.IntN(3) {
	case 0:
		w.fault("flushes", s.name)
		clear(s.items)
		return
	case 1:
		w.fault("empty restarts", s.name)
		s.boot(nil)
	case 2:
		w.fault("restarts from a snapshot", s.name)
		s.boot(s.snapshot)
	}
	w.takeDown(s, w.dice.skewed(ttl/2))
}

// stop closes p's Locker, or crashes p: then nothing more of it reaches a server. One process always survives.
func (w *world) stop(p *process) {
	if p.stopped || !slices.ContainsFunc(w.processes, func(other *process) bool { return other != p && !other.stopped }) {
		return
	}
	p.stopped = true
	if p.crashed = w.dice.chance(0.6); p.crashed {
		w.fault("crashes", p.Name)
	} else {
		w.fault("closes", p.Name)
	}
	w.closing.Go(func() { _ = p.Locker.Close() })
}
