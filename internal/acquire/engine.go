package acquire

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/inflight"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// Engine is the state of a Locker. The root package's Locker is this type, and documents its methods.
type Engine struct {
	nodes    *vote.Nodes
	cfg      *config.Config
	events   *event.Queue // nil if nobody listens
	keeper   *held.Keeper
	queues   queues
	pools    pools
	throttle throttle
	blocked  blockedCalls
	arrivals atomic.Int64 // in the present wave: see Pace

	calls    *inflight.Counter // those that may still have something to withdraw
	stopping chan struct{}     // closed by Shutdown or Close
	stopOnce sync.Once
	closing  sync.Once
}

// Open returns a backend's Engine on servers. It does no I/O.
func Open[S config.Setting](backend config.Place, servers []driver.Node, opts []S) (*Engine, error) {
	cfg, err := config.Apply(config.Defaults(), backend, opts)
	if err != nil {
		return nil, err
	}
	cfg.Backend = backend
	if backend == config.Redlock {
		cfg.ReplicaAcks = 0 // the other nodes take the place of replicas
	}
	events, stopping := event.NewQueue(cfg.Observer, cfg.Logger), make(chan struct{})
	nodes, err := vote.Open(servers, vote.Config{
		Prefix: cfg.Prefix, Guard: cfg.Guard(), Acks: cfg.ReplicaAcks, AllowEviction: cfg.AllowEviction,
		Closing: stopping, OnFault: events.NodeChanged,
	})
	if err != nil {
		return nil, errs.Invalid(err)
	}
	return &Engine{
		nodes:    nodes,
		cfg:      cfg,
		events:   events,
		keeper:   held.NewKeeper(nodes.Len(), cfg.Capacity, events),
		throttle: throttle{size: cfg.Capacity.Attempts},
		calls:    inflight.New(),
		stopping: stopping,
	}, nil
}

// Config returns the Locker's settings.
func (e *Engine) Config() *config.Config { return e.cfg }

// Nodes returns the Locker's nodes, for a diagnosis.
func (e *Engine) Nodes() *vote.Nodes { return e.nodes }

// Shutdown stops the calls, waits for the leases or for ctx, and closes.
func (e *Engine) Shutdown(ctx context.Context) error {
	defer e.Close()
	e.stop()
	idle := e.keeper.Drain()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	select {
	case <-idle:
		return nil
	default:
		return ctx.Err()
	}
}

// Close stops the calls, ends the leases, and gives what is on its way the node timeout to arrive.
func (e *Engine) Close() {
	e.closing.Do(func() {
		deadline := time.Now().Add(e.timeout())
		e.stop()
		e.keeper.Close()
		<-e.calls.Drain()
		e.nodes.Close(deadline, e.cfg.Timeouts(e.cfg.TTL))
		e.events.Flush(e.timeout())
	})
}

// stop refuses new calls, and wakes those that wait.
func (e *Engine) stop() {
	e.stopOnce.Do(func() {
		e.calls.Drain()
		close(e.stopping)
	})
}

func (e *Engine) timeout() time.Duration { return e.cfg.Timeout(e.cfg.TTL) }

// voteCall returns a wait for the nodes that ends with ctx or the Locker.
func (e *Engine) voteCall(ctx context.Context, cfg *config.Config) vote.Call {
	return vote.Call{Ctx: ctx, Closed: e.stopping, Timeouts: cfg.Timeouts(cfg.TTL)}
}

// enter starts a call, which must end with calls.Done unless this fails.
func (e *Engine) enter() error {
	count, ok := e.calls.Start()
	if !ok {
		return errs.ErrClosed
	}
	err := e.checkNodes()
	if limit := e.cfg.Capacity.Calls; count > int64(limit) {
		err = errs.Overloaded("the Locker has reached its limit of %d calls in progress", limit)
	}
	if err != nil {
		e.calls.Done()
	}
	return err
}

// checkNodes fails once the nodes have turned out not to be a valid set.
func (e *Engine) checkNodes() error {
	if err := e.nodes.Check(); err != nil {
		return errs.Invalid(err)
	}
	return nil
}

// wait blocks until a or b receives. It returns ErrClosed, or the context's error joined to reason, if they come first.
func (e *Engine) wait(ctx context.Context, reason error, a <-chan struct{}, b <-chan time.Time) error {
	select {
	case <-a:
	case <-b:
	case <-ctx.Done():
		return errs.GaveUp(reason, ctx.Err())
	case <-e.stopping:
		return errs.ErrClosed
	}
	return nil
}

// Sleep waits for d, or fails as a wait for reason does.
func (e *Engine) Sleep(ctx context.Context, reason error, d time.Duration) error {
	return e.wait(ctx, reason, nil, time.After(d))
}

// await returns when r is decided, or fails as a wait for reason does.
func (e *Engine) await(ctx context.Context, reason error, r *vote.Round) error {
	for r.Result() == quorum.Undecided {
		if err := e.wait(ctx, reason, r.Changed(), nil); err != nil {
			return err
		}
	}
	return nil
}
