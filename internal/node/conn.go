package node

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/quorlock/quorlock/driver"
)

const (
	// idleAfter outlasts the time between two renewals, so that a held lease keeps its connection.
	idleAfter = 5 * time.Second

	// A dial that has taken dialPatience no longer keeps others from starting, and it is given up after dialLimit.
	dialPatience = time.Second
	dialLimit    = 15 * time.Second

	// After a failed dial the next one waits, twice as long each time.
	minDialWait, maxDialWait = 2 * time.Millisecond, 100 * time.Millisecond
)

// phase is what a connection is doing.
type phase uint8

const (
	dialing phase = iota
	resting       // idle, or between two flights
	flying
)

// conn is one connection, and the goroutine that works on it. That ends when the connection is closed.
type conn struct {
	link      *link
	wire      driver.Conn
	born      time.Time // when its dial began
	connected time.Time
	unproven  bool          // it was dialed while the server was failing, and has had no answer yet
	wake      chan struct{} // receives when there is work, and is closed when the connection is to close

	// link.mu guards these.
	phase    phase
	since    time.Time // when the phase, or the latest round trip of a flight, began
	late     bool      // it has timed out, and goes on only in case an answer still comes
	retired  bool      // it takes no further batch
	aborted  error     // why the link has closed it
	stopDial context.CancelFunc
	caller   Caller // set while a caller makes the round trip
	ops      []*Op  // in flight
	behind   opList // ops on the keys of those

	batch batch
}

// dial starts a new connection.
func (l *link) dial() {
	ctx, cancel := context.WithCancel(context.Background())
	now := time.Now()
	c := &conn{link: l, born: now, unproven: l.failing.Load(), since: now, wake: make(chan struct{}, 1), stopDial: cancel}
	c.batch.conn, c.batch.link, c.batch.node = c, l, l.node
	l.conns = append(l.conns, c)
	l.dialing = c
	l.arm(now.Add(dialPatience))
	go func() {
		defer c.remove()
		connected := c.connect(ctx)
		cancel()
		if connected {
			defer c.wire.Close()
			c.work()
		}
	}()
}

// connect dials. If that fails and no other connection is at work, it fails the ops that were waiting for it.
func (c *conn) connect(ctx context.Context) bool {
	l := c.link
	wire, err := l.server.Dial(ctx)
	l.mu.Lock()
	if l.dialing == c {
		l.dialing = nil
	}
	if err == nil {
		c.wire, c.phase, c.late = wire, resting, false
		c.connected = time.Now()
		l.heard = c.connected
		l.dialWait = 0
		l.awake++
		l.mu.Unlock()
		return true
	}
	alone := c.aborted == nil && l.flights+l.awake+len(l.idle) == 0
	var failed []*Op
	if alone {
		failed = l.extract(func(op *Op) bool { return !op.Sent.After(c.born) })
	}
	l.dialWait = min(max(2*l.dialWait, minDialWait), maxDialWait)
	l.nextDial = time.Now().Add(l.dialWait)
	l.mu.Unlock()
	if alone {
		l.reportFault(err)
	}
	l.node.fail(l.addr, err, failed...)
	return false
}

func (c *conn) remove() {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, func(other *conn) bool { return other == c })
	l.dispatch()
	l.noteDrained()
}

// work sends batches until the connection is of no more use. It counts as awake on entry and at the top of each turn.
func (c *conn) work() {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		l.gather()
		l.awake--
		switch {
		case !c.usable():
			return
		case l.take(c):
			c.fly()
			l.awake++
			c.deliver()
		case !c.rest():
			return
		default:
			l.mu.Unlock()
			_, woken := <-c.wake
			l.mu.Lock()
			if !woken {
				return
			}
		}
	}
}

// gather yields to callers that are ready to run, for as long as they add ops: a small batch costs both ends almost as
// much as a large one. In a busy process one yield can take long, so renewals neither gather nor wait for a worker that does.
func (l *link) gather() {
	for before := -1; !l.lone && l.renewals.len == 0 && l.backlog() > before && l.backlog() < ampleBatch; {
		before = l.backlog()
		l.gathering++
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
		l.gathering--
	}
}

func (c *conn) usable() bool { return c.aborted == nil && !c.retired }

// rest makes c idle, and returns false if it is to close instead.
func (c *conn) rest() bool {
	l := c.link
	if !c.usable() || l.node.closed.Load() {
		return false
	}
	l.idle = append(l.idle, c)
	l.arm(c.since.Add(idleAfter))
	return true
}

// flyAsCaller makes one round trip on the caller's goroutine, which spares a lone caller two goroutine switches.
func (l *link) flyAsCaller(caller Caller, now time.Time) {
	c := l.popIdle()
	c.caller = caller
	l.arm(now.Add(callerCheck))
	if l.take(c) {
		c.fly()
		c.deliver()
	}
	c.caller = nil
	if !c.rest() {
		close(c.wake)
	}
	l.dispatch()
}

// fly sends c's ops, with mu unlocked meanwhile, and queues again those that must be redone.
func (c *conn) fly() {
	l, b := c.link, &c.batch
	c.phase, c.since = flying, time.Now()
	l.flights++
	l.dispatch()
	b.start(c.ops, c.since)
	l.mu.Unlock()
	b.send()
	l.mu.Lock()

	if !c.late {
		l.flights--
	}
	c.phase, c.late = resting, false
	if b.answered {
		c.noteAnswer(b.replied)
	}
	l.lone = len(c.ops) == 1 && b.answered && l.took < callerCheck && l.near && l.flights == 0
	var redo opList
	for i, op := range c.ops {
		l.unblock(op)
		r := &b.results[i]
		r.timedOut = op.timedOut
		if r.redo && !r.timedOut {
			redo.push(op)
		}
	}
	l.requeue(&c.behind)
	l.requeue(&redo)
	clear(c.ops)
	c.ops = c.ops[:0]
}

// deliver answers the ops of the last flight, with mu unlocked meanwhile.
func (c *conn) deliver() {
	c.link.mu.Unlock()
	defer c.link.mu.Lock()
	c.batch.deliver()
}

func (c *conn) noteAnswer(now time.Time) {
	l := c.link
	l.heard, l.took = now, now.Sub(c.since)
	l.near = l.near || l.took < near
	c.since = now
	c.unproven = false
}

// do makes a round trip. An error means that the connection is of no more use.
func (c *conn) do(commands []driver.Command, replies []driver.Reply) error {
	err := c.wire.Do(commands, replies)
	if err == nil {
		c.link.setFault(nil)
		return nil
	}
	l := c.link
	l.mu.Lock()
	aborted := c.aborted
	if aborted == nil {
		c.aborted = err
		l.closeIdle(time.Now()) // whatever broke this one has probably broken them
	}
	l.mu.Unlock()
	if aborted != nil {
		return aborted
	}
	l.reportFault(err)
	return err
}

// ask makes a round trip ahead of the flight's own. Its answer starts the ops' timeouts afresh.
func (c *conn) ask(commands ...driver.Command) ([]driver.Reply, error) {
	replies := make([]driver.Reply, len(commands))
	if err := c.do(commands, replies); err != nil {
		return nil, err
	}
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.noteAnswer(time.Now())
	return replies, nil
}

// abort ends what c is doing, for the given reason.
func (c *conn) abort(reason error) {
	if c.aborted != nil {
		return
	}
	c.aborted = reason
	if c.phase == dialing {
		c.stopDial()
	} else {
		c.wire.Close()
	}
}

// closeIdle closes the connections that have been idle since the given time.
func (l *link) closeIdle(since time.Time) {
	l.idle = slices.DeleteFunc(l.idle, func(c *conn) bool {
		expired := !c.since.After(since)
		if expired {
			close(c.wake)
		}
		return expired
	})
}

// redial replaces the connections that were made before the given time, as the address may lead elsewhere by now.
func (l *link) redial(before time.Time) {
	l.mu.Lock()
	for _, c := range l.conns {
		c.retired = c.retired || c.born.Before(before)
	}
	l.idle = slices.DeleteFunc(l.idle, func(c *conn) bool {
		if !c.usable() {
			close(c.wake)
		}
		return !c.usable()
	})
	l.mu.Unlock()
	if c := l.node.cluster; c != nil {
		c.refresh()
	}
}

// reportFault records that the server does not answer. On a cluster, another may have taken its place.
func (l *link) reportFault(err error) {
	l.setFault(err)
	if c := l.node.cluster; c != nil {
		c.refresh()
	}
}
