package quorlock

import (
	"context"
	"time"
)

// call is one Lock or TryLock.
type call struct {
	*mutex
	ctx    context.Context
	ticket time.Time // when it began, which is its place in every queue
	waited bool
}

func (c *call) timeout() time.Duration { return c.cfg.Timeout(c.cfg.TTL) }

// run gets a grip on each name, and makes them a lease.
func (c *call) run(wait bool) (*Lease, error) {
	for {
		lease := newLease(c.mutex)
		var err error
		if len(c.names) == 1 {
			err = c.take(&lease.grips[0], c.names[0], wait)
		} else {
			err = c.takeAll(lease.grips, wait)
		}
		if err == nil && lease.open() {
			return lease, nil
		}
		c.giveBack(lease.grips, !wait)
		if err != nil {
			return nil, err
		}
		// Something was lost between the grant and here. The next turn finds out why.
		if err := c.locker.sleep(c.ctx, errTooSlow, briefly(0)); err != nil {
			return nil, err
		}
		if !wait {
			return nil, errTooSlow
		}
	}
}

// take fills g: by nesting if the context owns name, and otherwise from Redis.
func (c *call) take(g *grip, name string, wait bool) error {
	nested, err := c.nest(g, name, wait)
	switch {
	case nested || err != nil:
	case wait:
		g.hold, err = c.queue(name)
	default:
		g.hold, err = c.try(name, true).finish()
	}
	return err
}

// giveBack lets go of grips that have not become a lease. With confirm it waits until Redis has answered.
func (c *call) giveBack(grips []grip, confirm bool) {
	var releases []release
	for i := range grips {
		if g := &grips[i]; g.hold != nil {
			releases = append(releases, g.letGo(false))
		}
	}
	for _, r := range releases {
		c.locker.events.ended(c.ctx, EventReleased, r.hold, r.since, nil) // a nested grip may have been the last
		if confirm && r.round != nil {
			_, _ = c.locker.await(c.ctx, r.round)
		}
	}
}
