package quorlock

import (
	"context"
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

// enter starts a call, which must end with calls.Done unless this fails.
func (l *Locker) enter() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.closed:
		return ErrClosed
	default:
	}
	if err := l.panel.Check(); err != nil {
		return invalid(err)
	}
	l.calls.Add(1)
	return nil
}

// wait blocks until a or b receives. It returns ErrClosed, or the context's error joined to reason, if they come first.
func (l *Locker) wait(ctx context.Context, reason error, a <-chan struct{}, b <-chan time.Time) error {
	select {
	case <-a:
	case <-b:
	case <-ctx.Done():
		return gaveUp(reason, ctx.Err())
	case <-l.closed:
		return ErrClosed
	}
	return nil
}

func (l *Locker) sleep(ctx context.Context, reason error, d time.Duration) error {
	return l.wait(ctx, reason, nil, time.After(d))
}

// await returns the result of r, unless the context ends or the Locker closes first.
func (l *Locker) await(ctx context.Context, r *vote.Round) (vote.Result, error) {
	for {
		if result := r.Result(); result != vote.Undecided {
			return result, nil
		}
		if err := l.wait(ctx, errNoAnswer, r.Changed(), nil); err != nil {
			return vote.Undecided, err
		}
	}
}

// persist repeats a round that is safe to repeat while it is Unavailable, for about one node timeout. That rides out a
// slot's migration or a reconnection. r is its first run, and refused the error for a refusal.
func (l *Locker) persist(ctx context.Context, r *vote.Round, again func() *vote.Round, refused error) (*vote.Round, error) {
	deadline := r.Sent.Add(r.Timeout)
	for attempt := 0; ; attempt++ {
		result, err := l.await(ctx, r)
		switch {
		case err != nil:
			return nil, err
		case result == vote.Granted:
			return r, nil
		case result == vote.Refused:
			return nil, refused
		}
		reason, pause := unavailable(r), briefly(attempt)
		if reason.incurable || time.Until(deadline) < pause {
			return nil, reason
		}
		if err := l.sleep(ctx, reason, pause); err != nil {
			return nil, err
		}
		r = again()
	}
}

// briefly is the backoff of calls that do not wait for a holder.
var briefly = ExponentialBackoff(2*time.Millisecond, 50*time.Millisecond)
