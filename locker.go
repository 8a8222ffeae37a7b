package quorlock

import (
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
	"github.com/quorlock/quorlock/watchdog"
)

// Locker makes mutexes on one backend. It is safe for concurrent use, and a process needs only one: its callers then
// share round trips, and queue locally for the same name.
type Locker struct {
	panel  *vote.Panel
	cfg    *config.Config
	events *events // nil if nobody listens
	dog    watchdog.Dog

	closing sync.Once
	closed  chan struct{}
	calls   sync.WaitGroup // those that may still have something to withdraw

	mu    sync.Mutex // guards lines and all that is in them, and orders calls.Add before Close
	lines map[string]*line
}

// NewLocker is how the backends make a Locker. Programs call single.New or redlock.New.
func NewLocker(place config.Place, opts []Option, open vote.Opener) (*Locker, error) {
	cfg := defaults(place)
	if err := apply(cfg, opts); err != nil {
		return nil, err
	}
	l := &Locker{cfg: cfg, events: newEvents(cfg), closed: make(chan struct{}), lines: map[string]*line{}}
	panel, err := open(cfg, node.Config{Prefix: cfg.Prefix, OnFault: l.events.nodeChanged})
	if err != nil {
		return nil, invalid(err)
	}
	l.panel = panel
	return l, nil
}

// Close wakes waiters and ends leases with [ErrClosed], stops renewal, and gives pending releases the node timeout to
// finish. It is idempotent, and returns nil.
//
// It closes none of the caller's clients, and deletes no held key, as the holder may still be running. [Lease.Unlock]
// still releases afterwards.
func (l *Locker) Close() error {
	l.closing.Do(func() {
		deadline := time.Now().Add(l.timeout())
		l.mu.Lock()
		close(l.closed)
		l.mu.Unlock()
		l.dog.Close()
		l.calls.Wait()
		var nodes sync.WaitGroup
		for _, n := range l.panel.Nodes {
			nodes.Go(func() { n.Close(deadline) })
		}
		nodes.Wait()
		l.events.flush(time.Now().Add(l.timeout()))
	})
	return nil
}

func (l *Locker) timeout() time.Duration { return l.cfg.Timeout(l.cfg.TTL) }

func (l *Locker) enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.closed:
		return ErrClosed
	default:
	}
	if err := l.check(); err != nil {
		return err
	}
	l.calls.Add(1)
	return nil
}

// check fails once the nodes have turned out not to be a valid set.
func (l *Locker) check() error {
	if err := l.panel.Check(); err != nil {
		return invalid(err)
	}
	return nil
}
