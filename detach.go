package quorlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

var errSpent = fmt.Errorf("%w: the token is spent or has expired", ErrLost)

// Detach ends this handle with [ErrReleased] but leaves the lock held, and returns a token with which any process can
// [Locker.Resume] it. Nothing renews the lease in between, so [Lease.Extend] first if that may take long.
//
// It is [ErrInvalid] on a read lease, a lease on several names, a nested lease, and one with nested leases.
func (l *Lease) Detach() (token string, err error) {
	g := &l.grips[0]
	switch {
	case l.mutex.shared:
		return "", invalidf("a read lease cannot be detached")
	case len(l.grips) > 1:
		return "", invalidf("a lease on several names cannot be detached")
	case g.parent != nil:
		return "", invalidf("a nested lease cannot be detached")
	}
	if err := l.Err(); err != nil {
		return "", err
	}
	h := g.hold
	h.mu.Lock()
	switch {
	case h.err != nil:
		err = h.err
	case g.children > 0:
		err = invalidf("a lease with nested leases cannot be detached")
	case !l.retire():
		err = ErrReleased
	default:
		h.err, g.done = ErrReleased, true
		h.watch.Stop()
	}
	d, since := detached{token: h.claim.Value.Token(), ttl: h.ttl, keep: h.keep, limit: h.limit}, h.since
	h.mu.Unlock()
	if err != nil {
		return "", err
	}

	l.finish(ErrReleased, false)
	h.locker.endTurn(h)
	// Until then, a late grant for this token must not be taken for a stray and released.
	time.AfterFunc(time.Until(h.until()), h.claim.Forget)
	h.locker.events.ended(context.Background(), EventReleased, h, since, nil)
	return d.encode(h.claim.Key()), nil
}

// Resume continues a lease that [Lease.Detach] gave up, with the TTL that it had unless opts set another, and restarts
// its renewal. Its MinHold and MaxHold go on counting.
//
// A token resumes once: one that is spent or has expired is [ErrLost], and a failed Resume may spend it. One that is
// damaged, or belongs to another name or prefix, is [ErrInvalid].
func (l *Locker) Resume(ctx context.Context, name, token string, opts ...Option) (*Lease, error) {
	if err := checkNames([]string{name}); err != nil {
		return nil, err
	}
	d, err := decodeDetached(token, l.panel.Keyspace().Keys(name).Lock)
	if err != nil {
		return nil, err
	}
	m := l.mutex(name, append([]Option{WithTTL(d.ttl), WithMinHold(0)}, opts...))
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer l.calls.Done()

	c := call{mutex: m, ctx: ctx, ticket: time.Now()}
	lease, err := c.resume(d)
	l.events.called(ctx, &c, lease, err)
	return lease, err
}

func (c *call) resume(d detached) (*Lease, error) {
	if err := abandoned(c.ctx); err != nil {
		return nil, err
	}
	if !d.limit.IsZero() && !c.ticket.Before(d.limit) {
		return nil, errMaxHold
	}
	inRedis, timeout := c.cfg.KeyLife(c.cfg.TTL), c.timeout()
	claim := c.locker.panel.NewClaim(c.names[0], false, node.NewValue(c.ticket, c.cfg.Holder), max(inRedis, d.ttl))
	ask := func() *vote.Round { return claim.Resume(d.token, inRedis, timeout) }

	var h *hold
	r, err := c.locker.persist(c.ctx, ask(), ask, errSpent)
	if err == nil {
		h, err = newHold(c.mutex, c.names[0], claim, r.Sent, c.cfg.TTL)
	}
	if err != nil {
		claim.Release(d.keep, inRedis, timeout, false)
		return nil, err
	}
	h.mu.Lock()
	h.keep, h.limit = d.keep, d.limit
	h.mu.Unlock()
	lease := newLease(c.mutex)
	if lease.grips[0].hold = h; !lease.open() {
		h.release(false)
		return nil, errExpired
	}
	return lease, nil
}
