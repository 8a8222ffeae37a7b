package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxBatch   = 512     // ops; a script's MGET must fit on Lua's stack
	busyBatch  = 8       // ops; below this, callers are few and their latency counts more than the cost of a batch
	ampleBatch = 64      // ops; gathering more gains less than it loses in overlap with the server
	maxFlights = 10      // batches in flight: the size of go-redis's pipeline pool
	fewFlights = 2       // the same for a failing server, or a near one, where larger batches gain more than overlap
	maxBacklog = 1 << 18 // ops waiting to be sent

	near = 500 * time.Microsecond // a round trip

	// A link that has heard nothing for stallAfter sheds moot ops whenever shedAbove more have piled up.
	stallAfter = 50 * time.Millisecond
	shedAbove  = 1024
)

// link sends one server's ops in batches. An idle link sends at once: ops gather while others are in flight.
type link struct {
	node    *Node
	server  Transport
	acks    acks
	failing atomic.Bool

	mu      sync.Mutex
	queue   opList
	urgent  opList         // renewals go first; they compare and never shorten, so they need no order
	busy    map[uint64]*Op // the first op of each key in flight, by hash; later ones wait behind its batch
	flights []*batch
	workers int
	awake   int      // workers on their way to take a batch
	idle    []*batch // each stands for a parked worker, the latest last
	spare   *batch   // for a caller that makes its own round trip
	lone    bool     // the last batch was a single op, and no other was in flight; it was answered, by a near server
	near    bool
	heard   time.Time
	shedAt  int
	timer   *time.Timer
	armed   time.Time
	drained chan struct{} // closed when nothing is left to do, for Close
}

func newLink(n *Node, server Transport) *link {
	l := &link{node: n, server: server, busy: map[uint64]*Op{}, shedAt: shedAbove}
	l.acks.fixed = n.cfg.Acks
	return l
}

func (l *link) submit(op *Op, inline bool) {
	l.mu.Lock()
	if l.queue.len >= maxBacklog {
		l.mu.Unlock()
		l.fail(errBacklog, op)
		return
	}
	l.arm(op.deadline())
	if op.Kind == Renew {
		l.urgent.push(op)
	} else {
		l.queue.push(op)
	}
	if inline && l.lone && len(l.flights) == 0 && l.awake == 0 && bounded(l.server) {
		l.runInline()
		return
	}
	shed := l.shed()
	l.kick()
	l.mu.Unlock()
	l.fail(errSkipped, shed...)
}

// ready reports whether another batch may leave now.
func (l *link) ready() bool {
	switch {
	case l.queue.len+l.urgent.len == 0:
		return false
	case !l.near && !l.failing.Load():
		return len(l.flights) < maxFlights
	case len(l.flights) == 1 && l.flights[0].leads:
		// Its answer is due soon, and a small batch costs both ends almost as much as a large one.
		return l.urgent.len > 0 || l.queue.len >= len(l.flights[0].ops)
	}
	return len(l.flights) < fewFlights
}

// take fills b with the ops that may go now.
func (l *link) take(b *batch) bool {
	if !l.ready() {
		return false
	}
	for len(b.ops) < maxBatch && l.urgent.len > 0 {
		b.ops = append(b.ops, l.urgent.pop())
	}
	for len(b.ops) < maxBatch && l.queue.len > 0 {
		op := l.queue.pop()
		switch first := l.busy[op.hash]; {
		case first == nil:
			l.busy[op.hash], op.batch = op, b
		case first.batch == b:
			// Only the script keeps ops in order.
			first.scripted, op.scripted = true, true
		default:
			first.batch.behind.push(op)
			continue
		}
		b.ops = append(b.ops, op)
	}
	return len(b.ops) > 0
}

// fly makes b's round trip, with mu unlocked meanwhile, and queues again what must be redone.
func (l *link) fly(b *batch) {
	if b.ctx == nil || b.ctx.Err() != nil {
		b.ctx, b.cancel = context.WithCancel(context.Background())
	}
	began := b.ops[0].Sent
	if len(l.flights) == 0 {
		l.heard = began
	}
	if b.leads = len(b.ops) >= busyBatch; b.leads {
		l.arm(began.Add(stallAfter)) // so that a dead connection does not hold smaller batches back for long
	}
	l.flights = append(l.flights, b)
	l.mu.Unlock()
	b.send()
	l.mu.Lock()
	l.flights = slices.DeleteFunc(l.flights, func(f *batch) bool { return f == b })
	if b.sent && b.fault == nil {
		l.heard = time.Now()
		l.near = l.near || l.heard.Sub(began) < near
	}
	l.lone = len(b.ops) == 1 && b.fault == nil && l.near && len(l.flights) == 0

	var redo opList
	for i, op := range b.ops {
		if op.batch == b {
			delete(l.busy, op.hash)
			op.batch = nil
		}
		r := &b.results[i]
		if r.late = op.answered; r.redo && !r.late {
			redo.push(op)
		}
	}
	l.queue.prepend(&b.behind)
	l.queue.prepend(&redo)
}

// shed returns the moot ops of a stalled link, which would otherwise pile up at the rate of the healthy nodes.
func (l *link) shed() []*Op {
	if l.queue.len < l.shedAt {
		l.shedAt = min(l.shedAt, l.queue.len+shedAbove)
		return nil
	}
	var shed []*Op
	if l.failing.Load() || time.Since(l.heard) > stallAfter {
		l.queue.remove(func(op *Op) bool {
			if !op.needless() {
				return false
			}
			shed = append(shed, op)
			return true
		})
	}
	l.shedAt = l.queue.len + max(shedAbove, l.queue.len/2)
	return shed
}

func (op *Op) needless() bool { return op.Kind != Release && op.Moot.Load() }

// fail answers ops that were never sent.
func (l *link) fail(err error, ops ...*Op) {
	if len(ops) == 0 {
		return
	}
	a := l.unknown(err)
	for _, op := range ops {
		l.node.retryRelease(op, &a)
		op.answer(&a)
	}
}

func (l *link) unknown(err error) Answer {
	return Answer{Verdict: Unknown, Detail: &Detail{Err: Presentable(err), Addr: l.server.Addr()}}
}

// setFault records whether the server answers.
func (l *link) setFault(err error) {
	if failing := err != nil; l.failing.Load() != failing && l.failing.Swap(failing) != failing && l.node.cfg.OnFault != nil {
		if failing {
			err = Presentable(err)
		}
		l.node.cfg.OnFault(l.server.Addr(), err)
	}
}
