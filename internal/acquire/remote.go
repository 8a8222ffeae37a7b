package acquire

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// This file has the calls that deal with a lock that another process has.

// ParseToken reads a token from Detach, for name.
func (e *Engine) ParseToken(name, token string) (held.Detached, error) {
	if err := config.CheckNames(name); err != nil {
		return held.Detached{}, err
	}
	return held.ParseToken(token, e.nodes.Keyspace().Keys(name).Lock)
}

// Resume continues a detached lease.
func (e *Engine) Resume(ctx context.Context, spec *held.Spec, d held.Detached, site event.Site) (*held.Lease, error) {
	c := e.newCall(ctx, spec, false, site)
	c.tooLate = errs.ErrExpired
	return c.admit(func() (*held.Lease, error) { return c.resume(d) })
}

func (c *call) resume(d held.Detached) (*held.Lease, error) {
	if err := cmp.Or(c.denied, errs.Abandoned(c.ctx), c.keeper.CheckRoom()); err != nil {
		return nil, err
	}
	if !d.Limit.IsZero() && clock.Passed(d.Limit, c.began) {
		return nil, errs.ErrMaxHold
	}
	name, keyLife := c.spec.Names[0], c.cfg.KeyLife(c.cfg.TTL)
	claim := c.nodes.NewClaim(name, false, node.NewValue(c.began, c.cfg.Holder), max(keyLife, d.TTL))
	lease := c.keeper.NewLease(c.spec, c.caller)
	sent, err := c.swapToken(claim, d.Token, keyLife)
	if err == nil {
		_, err = lease.Ref(0).Hold(name, held.Grant{Claim: claim, Sent: sent, TTL: c.cfg.TTL, Keep: d.Keep, Limit: d.Limit})
	}
	if err != nil {
		claim.Release(d.Keep, keyLife, c.timeout(), false)
		return nil, err
	}
	return lease, nil
}

// swapToken puts the claim's value in the place of token, and returns when the vote that won was sent.
func (c *call) swapToken(claim *vote.Claim, token node.Value, keyLife time.Duration) (time.Time, error) {
	ask := func() *vote.Round { return claim.Resume(token, keyLife, c.timeout()) }
	r, err := held.Persist(c.ctx, c.stopping, ask(), ask, errs.ErrSpent)
	if err != nil {
		return time.Time{}, err
	}
	return r.Sent, nil
}

// Status is what a majority of nodes say about a name. The root package documents the fields.
type Status struct {
	Held    bool
	Holder  string
	TTL     time.Duration
	Readers int
	Waiters int
}

// Inspect reports on name, and changes nothing.
func (e *Engine) Inspect(ctx context.Context, name string) (Status, error) {
	r, err := e.inspect(ctx, name)
	if err != nil {
		return Status{}, err
	}
	majority := vote.Majority(len(e.nodes.Nodes))
	yes := r.Details(node.Yes)
	status := Status{
		Held:    len(yes) >= majority,
		Waiters: agreed(append(r.Details(node.No), yes...), majority, func(d node.Detail) int { return d.Waiters }),
	}
	if status.Held {
		status.TTL = agreed(yes, majority, func(d node.Detail) time.Duration { return d.Left })
		status.Readers = agreed(yes, majority, func(d node.Detail) int { return d.Readers })
		if holder := r.Holder(); holder.Ours() {
			status.Holder = holder.Holder()
		}
	}
	return status, nil
}

// agreed returns the largest value that a majority reaches.
func agreed[T cmp.Ordered](details []node.Detail, majority int, of func(node.Detail) T) T {
	slices.SortFunc(details, func(a, b node.Detail) int { return cmp.Compare(of(b), of(a)) })
	return of(details[majority-1])
}

// freeNames returns the numbers of the names that are free on a majority.
func (e *Engine) freeNames(ctx context.Context, names []string, timeout time.Duration) (free []int, err error) {
	rounds := make([]*vote.Round, len(names))
	for i, name := range names {
		rounds[i] = e.nodes.Inspect(name, timeout)
	}
	for i, r := range rounds {
		if err := e.complete(ctx, r); err != nil {
			return nil, err
		}
		if len(r.Details(node.No)) >= vote.Majority(len(e.nodes.Nodes)) {
			free = append(free, i)
		}
	}
	return free, nil
}

// ForceUnlock frees name whoever holds it.
func (e *Engine) ForceUnlock(ctx context.Context, name string) error {
	r, err := e.inspect(ctx, name)
	if err != nil {
		return err
	}
	return e.complete(ctx, r.Force())
}

func (e *Engine) inspect(ctx context.Context, name string) (*vote.Round, error) {
	if err := config.CheckNames(name); err != nil {
		return nil, err
	}
	if err := e.enter(); err != nil {
		return nil, err
	}
	defer e.calls.Done()
	if err := errs.Abandoned(ctx); err != nil {
		return nil, err
	}
	r := e.nodes.Inspect(name, e.timeout())
	return r, e.complete(ctx, r)
}

func (e *Engine) complete(ctx context.Context, r *vote.Round) error {
	if err := e.await(ctx, errs.ErrNoAnswer, r); err != nil {
		return err
	}
	if r.Result() == vote.Unavailable {
		return held.Unavailable(r)
	}
	return nil
}
