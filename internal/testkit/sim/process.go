package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/testkit/workload"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// process is a Locker on a host of its own.
type process struct {
	workload.Process
	links      []*link
	backoff    time.Duration
	pooled     bool // its driver has no dedicated connections
	hasHeld    bool // so it knows a marker
	joinedLate bool
	crashed    bool
	stopped    bool      // it has crashed or closed
	letGo      time.Time // when one of its callers last did
}

// join adds a process. It needs mu.
func (w *world) join(d dice) *process {
	p := &process{pooled: d.chance(0.15)}
	p.backoff = w.ttl/15 + d.upTo(pick(d, w.ttl/3, w.ttl, 2*w.ttl))
	p.Name, p.TTL = fmt.Sprint("p", len(w.processes)), w.lockerTTL(d)
	var nodes []driver.Node
	for _, n := range w.nodes {
		latency := time.Duration(pick(d, 1, 1, 2, 8)) * time.Millisecond
		l := &link{world: w, process: p, node: n, dice: d.fork(), latency: latency}
		p.links, nodes = append(p.links, l), append(nodes, l)
	}
	opts := []quorlock.Option{
		quorlock.WithTTL(p.TTL), quorlock.WithNodeTimeout(w.nodeTimeout), quorlock.WithHolder(p.Name),
		quorlock.WithBackoff(quorlock.ConstantBackoff(p.backoff)),
	}
	if w.single {
		p.Locker = must(single.Open(nodes[0], append(opts, single.WithQuarantine(w.quarantine))...))
	} else {
		p.Locker = must(redlock.Open(nodes, append(opts, redlock.WithQuarantine(w.quarantine))...))
	}
	w.notef("%s starts, with a TTL of %v (pooled: %v)", p.Name, p.TTL, p.pooled)
	w.processes = append(w.processes, p)
	return p
}

// running returns the processes that have neither crashed nor closed.
func (w *world) running() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.stopped })
}

// stop closes p's Locker, or crashes p: then nothing more of it reaches a server. One of the first always survives.
func (w *world) stop(p *process) {
	survives := func(other *process) bool { return other != p && !other.joinedLate }
	if p.stopped || !slices.ContainsFunc(w.running(), survives) || w.keys == renewedKeys {
		return
	}
	w.halt(p, w.dice.chance(0.6))
}

func (w *world) halt(p *process, crash bool) {
	p.stopped, p.crashed = true, crash
	if p.crashed {
		w.fault("crashes", p.Name)
	} else {
		w.fault("closes", p.Name)
	}
	w.closing.Go(func() { _ = p.Locker.Close() })
}
