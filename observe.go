package quorlock

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/config"
)

const maxEvents = 1 << 16

// events queues events for the observer and the logger. A nil *events does nothing.
type events struct {
	observer Observer
	logger   *slog.Logger

	mu      sync.Mutex
	queue   []queuedEvent
	dropped int
	idle    chan struct{} // closed when the goroutine that delivers ends; nil if there is none
}

type queuedEvent struct {
	ctx context.Context
	Event
}

func newEvents(cfg *config.Config) *events {
	observer, _ := cfg.Observer.(Observer)
	if observer == nil && cfg.Logger == nil {
		return nil
	}
	return &events{observer: observer, logger: cfg.Logger}
}

// called reports the end of a call.
func (q *events) called(ctx context.Context, c *call, lease *Lease, err error) {
	if q == nil {
		return
	}
	e := Event{Kind: EventWaited, Name: c.Name(), Shared: c.shared, Duration: time.Since(c.ticket), Err: err}
	if c.waited {
		q.emit(ctx, e)
	}
	if e.Kind = EventRefused; err != nil {
		q.emit(ctx, e)
		return
	}
	for i := range lease.grips {
		if g := &lease.grips[i]; g.parent == nil {
			e.Kind, e.Name = EventAcquired, g.hold.name
			q.acquired(ctx, e, g.hold)
		}
	}
}

// acquired reports e, after which h's end is reported too: here, if it has come already.
func (q *events) acquired(ctx context.Context, e Event, h *hold) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.since = time.Now()
	q.emit(ctx, e)
	if h.err != nil {
		q.ended(ctx, EventLost, h, h.since, h.err)
	}
}

// ended reports the end of a lease that opened at since, unless that is zero.
func (q *events) ended(ctx context.Context, kind EventKind, h *hold, since time.Time, err error) {
	if q != nil && !since.IsZero() {
		q.emit(ctx, Event{Kind: kind, Name: h.name, Shared: h.shared, Duration: time.Since(since), Err: err})
	}
}

func (q *events) renewed(h *hold, sent time.Time, err error) {
	if q != nil {
		q.emit(context.Background(), Event{Kind: EventRenewed, Name: h.name, Shared: h.shared, Duration: time.Since(sent), Err: err})
	}
}

func (q *events) nodeChanged(addr string, err error) {
	if q == nil {
		return
	}
	kind := EventNodeFault
	if err == nil {
		kind = EventNodeRecovered
	}
	q.emit(context.Background(), Event{Kind: kind, Node: addr, Err: err})
}

func (q *events) emit(ctx context.Context, e Event) {
	e.Time = time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queue) >= maxEvents {
		q.dropped++
		return
	}
	q.queue = append(q.queue, queuedEvent{ctx, e})
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.deliver()
	}
}

func (q *events) deliver() {
	var batch []queuedEvent
	for {
		q.mu.Lock()
		batch, q.queue = q.queue, batch[:0]
		if q.dropped > 0 {
			batch = append(batch, queuedEvent{context.Background(), Event{Kind: EventDropped, Time: time.Now(), Dropped: q.dropped}})
			q.dropped = 0
		}
		if len(batch) == 0 {
			close(q.idle)
			q.idle, q.queue = nil, nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, e := range batch {
			if q.observer != nil {
				q.observer.Observe(e.ctx, e.Event)
			}
			if q.logger != nil {
				logEvent(e.ctx, q.logger, e.Event)
			}
		}
		clear(batch)
	}
}

// flush waits until deadline for the queue to empty.
func (q *events) flush(deadline time.Time) {
	if q == nil {
		return
	}
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(time.Until(deadline)):
		}
	}
}
