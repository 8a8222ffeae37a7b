// Package event queues a Locker's events, and delivers them in order on a goroutine of its own.
package event

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

// maxQueued is how far the listeners may fall behind before events are dropped.
const maxQueued = 1 << 16

// Kind says what happened. The root package documents the kinds.
type Kind string

// The kinds.
const (
	Acquired      Kind = "acquired"
	Refused       Kind = "refused"
	Waited        Kind = "waited"
	Renewed       Kind = "renewed"
	Lost          Kind = "lost"
	Released      Kind = "released"
	LongWait      Kind = "long_wait"
	LongHold      Kind = "long_hold"
	NodeFault     Kind = "node_fault"
	NodeRecovered Kind = "node_recovered"
	Dropped       Kind = "dropped"
)

// Event is one thing that happened. The root package documents the fields.
type Event struct {
	Kind     Kind
	Time     time.Time
	Name     string
	ID       uint64
	Shared   bool
	Duration time.Duration
	Err      error
	Site     Site
	Node     string
	Dropped  int
}

// Site is the place in a program from which it called the library, or 0.
type Site uintptr

// Caller returns the place from which its own caller was called.
func Caller() Site {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return Site(pc[0])
}

// String returns "file:line", or "" for 0.
func (s Site) String() string {
	if s == 0 {
		return ""
	}
	frame, _ := runtime.CallersFrames([]uintptr{uintptr(s)}).Next()
	return fmt.Sprintf("%s:%d", frame.File, frame.Line)
}

// Listener receives events.
type Listener func(context.Context, Event)

// Queue holds events until the listeners have had them. A nil *Queue does nothing. Its methods, except Flush, do not
// block and take no other mutex.
type Queue struct {
	listeners []Listener

	mu      sync.Mutex
	entries []entry
	dropped int
	idle    chan struct{} // closed when the goroutine that delivers ends; nil if there is none
}

type entry struct {
	ctx context.Context
	Event
	pending *Pending // nil if the event is complete
}

// NewQueue returns a Queue for the listeners that are not nil, or nil if there are none.
func NewQueue(listeners ...Listener) *Queue {
	q := &Queue{}
	for _, l := range listeners {
		if l != nil {
			q.listeners = append(q.listeners, l)
		}
	}
	if len(q.listeners) == 0 {
		return nil
	}
	return q
}

// Emit queues e, as of now.
func (q *Queue) Emit(ctx context.Context, e Event) {
	if q != nil {
		q.push(entry{ctx: ctx, Event: e})
	}
}

// Pending is an event that has its place in the order, and not yet its outcome. Later events wait for it.
type Pending struct {
	finished sync.WaitGroup
	kind     Kind
	err      error
}

// Reserve queues e without its Kind and Err. The caller must Finish it soon.
func (q *Queue) Reserve(ctx context.Context, e Event) *Pending {
	if q == nil {
		return nil
	}
	p := &Pending{}
	p.finished.Add(1)
	q.push(entry{ctx: ctx, Event: e, pending: p})
	return p
}

// Finish completes the event. It does nothing on nil.
func (p *Pending) Finish(kind Kind, err error) {
	if p != nil {
		p.kind = kind
		p.err = err
		p.finished.Done()
	}
}

// NodeChanged reports that a node has failed with err, or has recovered if that is nil.
func (q *Queue) NodeChanged(addr string, err error) {
	kind := NodeFault
	if err == nil {
		kind = NodeRecovered
	}
	q.Emit(context.Background(), Event{Kind: kind, Node: addr, Err: err})
}

func (q *Queue) push(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) >= maxQueued {
		q.dropped++
		return
	}
	e.Time = time.Now()
	q.entries = append(q.entries, e)
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.deliver()
	}
}

func (q *Queue) deliver() {
	for batch := q.take(nil); len(batch) > 0; batch = q.take(batch[:0]) {
		for _, e := range batch {
			if p := e.pending; p != nil {
				p.finished.Wait()
				e.Kind = p.kind
				e.Err = p.err
			}
			for _, listener := range q.listeners {
				listener(e.ctx, e.Event)
			}
		}
		clear(batch)
	}
}

// take swaps the queued entries for an empty buffer. If there are none, the goroutine that delivers must end.
func (q *Queue) take(buffer []entry) []entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.entries
	q.entries = buffer
	if q.dropped > 0 {
		batch = append(batch, entry{ctx: context.Background(), Event: Event{Kind: Dropped, Time: time.Now(), Dropped: q.dropped}})
		q.dropped = 0
	}
	if len(batch) == 0 {
		close(q.idle)
		q.idle = nil
		q.entries = nil
	}
	return batch
}

// Flush waits up to timeout for the queue to empty.
func (q *Queue) Flush(timeout time.Duration) {
	if q == nil {
		return
	}
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(timeout):
		}
	}
}
