package quorlock

import (
	"context"
	"errors"
	"time"
)

// multiRetries is how often TryLock on several names tries again when it got the first name and not a later one: the
// caller that has that one is probably giving it back.
const multiRetries = 4

// call is one Lock or TryLock.
type call struct {
	*mutex
	ctx    context.Context
	ticket time.Time // when it began, which is its place in every queue
	waited bool
}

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
	if nested, err := c.nest(g, name, wait); nested || err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return gaveUp(errNoAnswer, err)
	}
	var err error
	if wait {
		g.hold, err = c.queue(name)
	} else {
		t := c.newTry(name)
		t.send(c.ctx.Done() == nil)
		g.hold, err = t.finish()
	}
	return err
}

// takeAll tries all names at once. After a refusal it keeps only the names that sort before the refused one while it
// waits for that, so that no two callers can wait for each other.
func (c *call) takeAll(grips []grip, wait bool) error {
	for next, retries := 0, 0; next < len(grips); {
		failed, err := c.tryAll(grips[next:], c.names[next:])
		if next += failed; err == nil {
			break
		}
		c.giveBack(grips[next:], !wait)
		for i := next; i < len(grips); i++ {
			grips[i] = grip{lease: grips[i].lease}
		}
		switch waits := wait && (errors.Is(err, ErrLocked) || errors.Is(err, ErrUnavailable)); {
		case waits && c.ctx.Err() != nil:
			if !errors.Is(err, c.ctx.Err()) {
				err = gaveUp(err, c.ctx.Err())
			}
		case waits:
			if err = c.take(&grips[next], c.names[next], true); err == nil {
				next++
			}
		case errors.Is(err, ErrLocked) && next > 0 && retries < multiRetries && c.ctx.Err() == nil:
			err = c.locker.sleep(c.ctx, err, briefly(retries))
			retries++
		}
		if err != nil {
			return err
		}
	}
	return c.freshen(grips)
}

// tryAll returns the index of the first name that it could not get, and why. Later grips may be filled too.
func (c *call) tryAll(grips []grip, names []string) (failed int, err error) {
	tries := make([]*contender, len(names))
	for failed < len(names) && err == nil {
		var nested bool
		if nested, err = c.nest(&grips[failed], names[failed], false); err != nil {
			break
		}
		if !nested {
			if err = c.ctx.Err(); err != nil {
				err = gaveUp(errNoAnswer, err)
				break
			}
			tries[failed] = c.newTry(names[failed])
			tries[failed].send(false)
		}
		failed++
	}
	for i, t := range tries {
		switch {
		case t == nil:
		case i > failed:
			t.withdraw()
		default:
			var tryErr error
			if grips[i].hold, tryErr = t.finish(); tryErr != nil {
				failed, err = i, tryErr
			}
		}
	}
	return failed, err
}

// freshen renews the names that were held during a wait for others, so that the lease starts with a full TTL.
func (c *call) freshen(grips []grip) error {
	renewals := map[*hold]<-chan error{}
	for i := range grips {
		if g := &grips[i]; g.parent == nil && time.Until(g.hold.until()) < g.hold.fullEnough() {
			renewals[g.hold] = g.hold.extend(0)
		}
	}
	for h, done := range renewals {
		select {
		case err := <-done:
			if err != nil {
				h.end(errExpired) // the lease does not open, and the call starts again
			}
		case <-c.ctx.Done():
			return gaveUp(errNoAnswer, c.ctx.Err())
		}
	}
	return nil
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
