package acquire

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/vote"
)

// call is one Lock, TryLock or Resume.
type call struct {
	*Engine
	spec    *held.Spec
	cfg     *config.Config // the spec's, not the Engine's
	caller  held.Caller
	given   context.Context // as the caller gave it
	ctx     context.Context // with MaxWait
	began   time.Time       // which is its place in every queue
	waits   bool            // it is a Lock
	tooLate error           // its failure if it has the lock, and loses it before the lease begins

	denied error        // why the Engine did not admit it, so that it may only nest
	waited bool         // something was in its way
	entry  *blockedCall // nil until it first blocks

	onReason func(error) // hears why it is waiting, or nil
}

func (e *Engine) newCall(ctx context.Context, spec *held.Spec, waits bool, site event.Site) call {
	return call{
		Engine: e, spec: spec, cfg: spec.Config, caller: held.NewCaller(ctx, site),
		given: ctx, ctx: ctx, began: time.Now(), waits: waits, tooLate: errs.ErrTooSlow,
	}
}

// Lock gets a lease for spec. With waits it waits for other holders, and rides out outages.
func (e *Engine) Lock(ctx context.Context, spec *held.Spec, waits bool, site event.Site) (*held.Lease, error) {
	c := e.newCall(ctx, spec, waits, site)
	return c.admit(c.takeNames)
}

// admit runs the call as one of the Engine's. If the Engine denies that, take finds out.
func (c *call) admit(take func() (*held.Lease, error)) (*held.Lease, error) {
	c.denied = c.enter()
	if c.denied == nil {
		defer c.calls.Done()
	}
	return c.run(take)
}

// run calls take, which returns a lease with its Refs attached, until that lease opens.
func (c *call) run(take func() (*held.Lease, error)) (lease *held.Lease, err error) {
	if c.waits && c.cfg.MaxWait > 0 {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, c.cfg.MaxWait)
		defer cancel()
	}
	for restarts := 0; ; restarts++ {
		lease, err = take()
		if err == nil {
			err = c.open(lease)
		}
		if err == nil {
			break
		}
		if lease != nil {
			c.discard(lease, 0)
		}
		if err = c.beforeRestart(err, restarts); err != nil {
			lease = nil
			break
		}
	}
	c.finish(lease, err)
	return lease, err
}

// takeNames attaches a new lease to all the names of the spec.
func (c *call) takeNames() (*held.Lease, error) {
	lease := c.keeper.NewLease(c.spec, c.caller)
	if len(c.spec.Names) > 1 {
		return lease, c.takeSet(lease)
	}
	return lease, c.take(lease.Ref(0), c.spec.Names[0])
}

// take attaches ref: by nesting if the context owns name, and otherwise from Redis.
func (c *call) take(ref *held.Ref, name string) error {
	if err := c.nest(ref, name, c.waits); err != nil || ref.Attached() {
		return err
	}
	if c.waits {
		return c.queue(ref, name)
	}
	return c.try(ref, name)
}

// try asks Redis for name, and does not wait for a holder. It is apart from take so that its request is not on the stack
// of every Lock that waits: in a burst, those stacks are most of the memory.
func (c *call) try(ref *held.Ref, name string) error {
	r := c.newRequest(ref, name)
	_, err := c.compete(&r)
	return err
}

// nest attaches ref below the lease on name that the context owns. If it returns nil and ref is not attached, there is
// none, and the call may go on to Redis.
func (c *call) nest(ref *held.Ref, name string, wait bool) error {
	for !ref.Attached() {
		// Read first: the end of the parent cancels its contexts too, and is then the error to report.
		cancelled := c.ctx.Err()
		parent, err := ref.Parent(c.given, name)
		if parent == nil {
			return cmp.Or(err, c.denied, errs.Abandoned(c.ctx))
		}
		if cancelled != nil {
			return errs.GaveUp(&errs.Locked{Name: name}, cancelled)
		}
		sibling, err := ref.Nest(parent, wait)
		if err != nil {
			return err
		}
		if sibling == nil {
			continue // if the parent has ended, Parent finds out how
		}
		c.waited = true
		c.block(name, true)
		sibling.Wait(c.ctx)
		if !ref.Attached() && c.ctx.Err() != nil && parent.Lease().Err() == nil {
			return errs.GaveUp(held.SiblingError(name), c.ctx.Err())
		}
	}
	return nil
}

// open starts a lease whose Refs are attached, and draws its fence if that was asked for.
func (c *call) open(lease *held.Lease) error {
	if !lease.Open() {
		return c.tooLate
	}
	if !c.cfg.Fence || c.spec.Shared {
		return nil
	}
	_, err := lease.Fence(c.ctx)
	if errors.Is(err, errs.ErrLost) || errors.Is(err, errs.ErrReleased) {
		return c.tooLate
	}
	return err
}

// discard lets go of the Refs from number first on. A TryLock waits for Redis, so that it leaves nothing behind.
func (c *call) discard(lease *held.Lease, first int) {
	for _, release := range lease.Discard(c.ctx, first) {
		if !c.waits {
			_ = c.await(c.ctx, errs.ErrNoAnswer, release)
		}
	}
}

// finish reports the end of the call, and commits its lease if it has one.
func (c *call) finish(lease *held.Lease, err error) {
	c.unblock()
	// A closed Locker has delivered its last event.
	if c.events != nil && !c.spec.Internal && (err == nil || !errors.Is(c.denied, errs.ErrClosed)) {
		e := event.Event{Kind: event.Waited, Name: c.spec.MutexName(), Shared: c.spec.Shared, Duration: time.Since(c.began), Err: err}
		if c.waited {
			c.events.Emit(c.given, e)
		}
		if err != nil {
			e.Kind = event.Refused
			c.events.Emit(c.given, e)
		}
	}
	if err == nil {
		lease.Commit(c.given, c.began)
	}
}

func (c *call) timeout() time.Duration { return c.cfg.Timeout(c.cfg.TTL) }

func (c *call) timeouts() vote.Timeouts { return c.cfg.Timeouts(c.cfg.TTL) }
