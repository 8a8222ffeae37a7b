package sim

import (
	"fmt"
	"maps"
	"time"
)

const maxDrift = 0.0099 // the default margin is 1%

// node is what the Lockers know by one address: a master and its replicas, which share a clock. The world's mutex
// guards it.
type node struct {
	world   *world
	name    string
	servers []*server
	master  *server // the one that was promoted last
	dialled *server // where new connections go, which lags behind a failover

	offset time.Duration // of its clock
	drift  float64
	jumps  int // of its clock, so far

	failingOver bool      // the old master has not been demoted yet
	covered     time.Time // the end of the quarantine after the last failover
	lost        time.Time // when it last lost data
	settled     time.Time // when its marker became founded or copied; zero if it is neither
	jumped      time.Time
	forgotten   []memory
}

// memory is a node's data before a loss.
type memory struct {
	items   map[string]item
	at      time.Time
	offset  time.Duration // of the clock, then
	covered time.Time     // the end of the quarantine that stands in for it; zero if that depends on the caller
}

func newNode(w *world, name string) *node {
	// Fences need clocks that differ by less than the quarantine, drift included.
	n := &node{world: w, name: name, offset: w.dice.upTo(w.ttl / 2), drift: pick(w.dice, -maxDrift, 0, maxDrift)}
	for i := range 1 + w.replicas {
		s := &server{world: w, node: n, name: name}
		if w.replicas > 0 {
			s.name = fmt.Sprintf("%s%c", name, 'a'+i)
		}
		s.boot(nil)
		n.servers = append(n.servers, s)
	}
	n.master, n.dialled = n.servers[0], n.servers[0]
	for _, s := range n.servers[1:] {
		s.follow(n.master, 0)
	}
	return n
}

// clock returns what the node's clock shows at the true time t. Its drift changes sign every few seconds, as under NTP,
// which bounds its error.
func (n *node) clock(t time.Time) time.Time {
	const swing = 5 * time.Second
	drifted := (t.Sub(n.world.start)%(2*swing) - swing).Abs()
	return t.Add(n.offset + time.Duration(float64(drifted)*n.drift))
}

// forget notes that the node is about to lose what s has.
func (n *node) forget(s *server, covered time.Time) {
	n.forgotten = append(n.forgotten, memory{maps.Clone(s.items), time.Now(), n.offset, covered})
}

// blank is the term of the quorum's guarantee: a node is blank until one node timeout after it is founded or copied.
func (n *node) blank() bool {
	w := n.world
	if w.quarantine == 0 {
		return time.Since(n.lost) <= w.longest+w.nodeTimeout
	}
	return n.settled.IsZero() || time.Since(n.settled) <= w.nodeTimeout || time.Since(n.jumped) <= w.quarantine+w.nodeTimeout
}

// watchMarker follows what a command has made of the master's marker.
func (n *node) watchMarker() {
	m := parseMarker(n.master)
	switch {
	case !m.founded && !m.copied:
		n.settled = time.Time{}
	case n.settled.IsZero():
		n.settled = time.Now()
		if m.copied {
			n.world.seen["nodes copied"]++
		}
	}
}
