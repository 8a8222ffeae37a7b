package vote

import (
	"context"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	// A copy is tried again after these pauses: one that failed, and one for which too few nodes could be read.
	afterFailedCopy  = 100 * time.Millisecond
	afterPartialCopy = time.Second
	// closeTimeouts is how many node timeouts Close gives a node's first copy, without which it is never trusted.
	closeTimeouts = 10
)

// copier runs the copies that are due, one at a time for each node. Close stops them.
type copier struct {
	nodes *Nodes
	ctx   context.Context
	stop  context.CancelFunc

	mu      sync.Mutex
	targets []copyTarget
	closed  bool
}

type copyTarget struct {
	due     time.Time     // when its first copy is; zero if it needs none
	next    time.Time     // no copy starts before this
	running chan struct{} // closed when the copy ends; nil if there is none
}

func (c *copier) init(nodes *Nodes, count int) {
	c.nodes = nodes
	c.targets = make([]copyTarget, count)
	c.ctx, c.stop = context.WithCancel(context.Background())
}

// notice starts a copy to node i if its state calls for one.
func (c *copier) notice(i int, state *quorum.NodeState, timeouts Timeouts) {
	guard := c.nodes.guard
	if !guard.NeedsCopy(&state.Marker) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now, t := time.Now(), &c.targets[i]
	t.due = time.Time{}
	if state.Marker.Copy == protocol.NotCopied {
		t.due = now.Add(guard.Quarantine - state.Age)
	}
	if c.closed || t.running != nil || now.Before(t.next) || !guard.CopyDue(state) {
		return
	}
	t.running = make(chan struct{})
	go func() {
		pause := afterFailedCopy
		job := copyJob{Nodes: c.nodes, call: Call{Ctx: c.ctx, Timeouts: timeouts}, target: i, state: state}
		err := job.run()
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil {
			pause = afterPartialCopy
			t.due = time.Time{}
		}
		close(t.running)
		t.running = nil
		if err != nil || !job.enough {
			t.next = time.Now().Add(pause)
		}
	}()
}

// AwaitCopies returns when the copies that are running have ended.
func (n *Nodes) AwaitCopies(call Call) error { return n.copier.await(call, false) }

// AwaitFirstCopies is AwaitCopies for the nodes that are not trusted at all until then.
func (n *Nodes) AwaitFirstCopies(call Call) error { return n.copier.await(call, true) }

func (c *copier) await(call Call, onlyFirst bool) error {
	for i := range c.targets {
		c.mu.Lock()
		t := c.targets[i]
		c.mu.Unlock()
		if t.running == nil || onlyFirst && t.due.IsZero() {
			continue
		}
		if err := call.wait(errCopying, t.running, nil); err != nil {
			return err
		}
	}
	return nil
}

// close finishes the copies that are due, as a process may not live to see another vote. It reports whether there were
// any.
func (c *copier) close(timeouts Timeouts) (copied bool) {
	within := func(limit time.Duration, work func(Call)) {
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		defer cancel()
		work(Call{Ctx: ctx, Timeouts: timeouts})
	}
	for i := range c.targets {
		c.mu.Lock()
		t := c.targets[i]
		c.mu.Unlock()
		due := !t.due.IsZero() && !t.due.After(time.Now())
		if due && t.running == nil && !c.nodes.all[i].Failing() {
			within(timeouts.Usual, func(call Call) { _, _ = c.nodes.server(i).State(call) })
		}
		copied = copied || due || t.running != nil
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	within(closeTimeouts*timeouts.Usual, func(call Call) { _ = c.await(call, true) })
	within(timeouts.Usual, func(call Call) { _ = c.await(call, false) })
	c.stop()
	return copied
}
