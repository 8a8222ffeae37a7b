package acquire

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/vote"
)

// This file has the calls that deal with a lock that another process has.

// ParseToken reads a token from Detach, for name.
func (e *Engine) ParseToken(name, token string) (protocol.Detached, error) {
	if err := config.CheckNames(name); err != nil {
		return protocol.Detached{}, err
	}
	d, err := protocol.ParseDetached(token, e.nodes.Key(name))
	if err != nil {
		return d, errs.Invalid(err)
	}
	return d, nil
}

// Resume continues a detached lease.
func (e *Engine) Resume(ctx context.Context, spec *held.Spec, d protocol.Detached, site event.Site) (*held.Lease, error) {
	c := e.newCall(ctx, spec, false, site)
	c.tooLate = errs.ErrExpired
	return c.admit(func() (*held.Lease, error) { return c.resume(d) })
}

func (c *call) resume(d protocol.Detached) (*held.Lease, error) {
	if err := cmp.Or(c.denied, errs.Abandoned(c.ctx), c.keeper.CheckRoom()); err != nil {
		return nil, err
	}
	if !d.Limit.IsZero() && clock.Passed(d.Limit, c.began) {
		return nil, errs.ErrMaxHold
	}
	name := c.spec.Names[0]
	claim := c.nodes.NewClaim(name, false, c.began, c.cfg.Holder)
	lease := c.keeper.NewLease(c.spec, c.caller)
	// The key keeps what time it has, which may be that of a longer TTL or of MinHold.
	term := vote.Term{TTL: c.cfg.TTL, KeyLife: max(c.cfg.KeyLife(c.cfg.TTL), time.Until(d.Keep))}
	sent, err := claim.Resume(c.voteCall(c.ctx, c.cfg), d.Token, term, d.TTL)
	if err == nil {
		_, err = lease.Ref(0).Hold(name, held.Grant{Claim: claim, Sent: sent, TTL: c.cfg.TTL, Keep: d.Keep, Limit: d.Limit})
	}
	if err != nil {
		claim.Release(d.Keep, c.timeouts(), nil)
		return nil, err
	}
	return lease, nil
}

// Inspect reports on name, and changes nothing.
func (e *Engine) Inspect(ctx context.Context, name string) (status vote.Status, err error) {
	err = e.about(ctx, name, func(call vote.Call) (err error) {
		status, err = e.nodes.Inspect(call, name)
		return err
	})
	return status, err
}

// Queue returns those who wait for name in Redis.
func (e *Engine) Queue(ctx context.Context, name string) (waiters []vote.Waiter, err error) {
	err = e.about(ctx, name, func(call vote.Call) (err error) {
		waiters, err = e.nodes.Queue(call, name)
		return err
	})
	return waiters, err
}

// ForceUnlock frees name whoever holds it.
func (e *Engine) ForceUnlock(ctx context.Context, name string) error {
	return e.about(ctx, name, func(call vote.Call) error { return e.nodes.ForceUnlock(call, name) })
}

// List yields the locks whose names start with prefix. It does not count as a call while it yields, as the loop's body
// may close the Locker.
func (e *Engine) List(ctx context.Context, prefix string) iter.Seq2[vote.Status, error] {
	return func(yield func(vote.Status, error) bool) {
		if err := e.about(ctx, cmp.Or(prefix, "any"), func(vote.Call) error { return nil }); err != nil {
			yield(vote.Status{}, err)
			return
		}
		e.nodes.List(e.voteCall(ctx, e.cfg), prefix)(yield)
	}
}

// about runs a call about name that takes no lock.
func (e *Engine) about(ctx context.Context, name string, run func(vote.Call) error) error {
	if err := config.CheckNames(name); err != nil {
		return err
	}
	if err := e.enter(); err != nil {
		return err
	}
	defer e.calls.Done()
	if err := errs.Abandoned(ctx); err != nil {
		return err
	}
	return run(e.voteCall(ctx, e.cfg))
}
