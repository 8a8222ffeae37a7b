package sim

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quorlock/quorlock/driver"
)

var errRefused = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

// link is the driver.Node between one process and one node. The world's mutex guards it.
type link struct {
	world   *world
	process *process
	node    *node
	dice    dice
	latency time.Duration // at most, one way, without faults

	cut       time.Time     // until then, packets vanish
	stalled   time.Time     // until then, packets wait
	slow      time.Duration // added to each packet
	handshake time.Duration // added to each new connection

	conns         []*conn // some may be closed
	subscriptions []*subscription
	sent          []request // so far
	clockKnown    int       // one more than the jumps of the node's clock when the process last read it

}

// Addr implements driver.Node.
func (l *link) Addr() string { return l.node.name }

// Dial implements driver.Node.
func (l *link) Dial(ctx context.Context) (driver.Conn, error) {
	session, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{link: l, session: session, closed: make(chan struct{})}
	l.world.do(func() { l.conns = append(l.openConns(), c) })
	return c, nil
}

func (l *link) openConns() []*conn { return slices.DeleteFunc(l.conns, (*conn).isClosed) }

// connect takes two round trips: one for TCP, and one to log in.
func (l *link) connect(ctx context.Context) (*session, error) {
	accepted := make(chan *session, 1)
	l.world.do(func() {
		if l.process.crashed {
			return
		}
		// TCP repeats a SYN until it gets through.
		held := max(time.Until(l.cut), time.Until(l.stalled), 0) + l.handshake + 2*l.slow
		l.deliver(held, func() {
			s := l.node.dialled
			if s.down {
				l.deliver(0, func() { accepted <- nil })
				return
			}
			c := s.accept()
			l.world.after(2*l.latency, func() { l.deliver(2*l.slow, func() { accepted <- c }) })
		})
	})
	select {
	case c := <-accepted:
		if c == nil {
			return nil, errRefused
		}
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// unlucky decides whether a fault of probability p strikes now, and counts it.
func (l *link) unlucky(p float64, fault string) bool {
	if p == 0 || !l.dice.chance(p) {
		return false
	}
	l.world.faults[fault]++
	return true
}

// carry takes a packet across, in either direction, and reports whether it will arrive.
func (l *link) carry(kind string, weather hazards, arrive func()) bool {
	if l.process.crashed || time.Now().Before(l.cut) || l.unlucky(weather.lose, kind+" lost") {
		return false
	}
	held := max(time.Until(l.stalled), 0) + l.slow
	if l.unlucky(weather.delay, kind+" delayed") {
		held += l.dice.skewed(2 * l.world.ttl)
	}
	l.deliver(held, arrive)
	return true
}

// repeat may make a second copy of a packet arrive, up to four TTLs late.
func (l *link) repeat(kind string, weather hazards, arrive func()) {
	if l.unlucky(weather.repeat, kind+" repeated") {
		l.world.after(l.latency+l.dice.skewed(4*l.world.ttl), arrive)
	}
}

// deliver calls arrive after the link's latency and the time for which a fault holds the packet up.
func (l *link) deliver(held time.Duration, arrive func()) {
	if held > 0 {
		arrive = sync.OnceFunc(arrive)
		l.world.late = append(l.world.late, arrive)
	}
	l.world.after(held+l.latency/2+l.dice.upTo(l.latency/2), arrive)
}

// dropSilently makes every connection that is open now swallow its packets, as a NAT does that has forgotten them.
func (l *link) dropSilently() {
	l.conns = l.openConns()
	for _, c := range l.conns {
		c.silent = true
	}
	l.deafen()
}

// deafen is dropSilently for the subscriptions alone.
func (l *link) deafen() {
	for _, sub := range l.subscriptions {
		sub.silent = true
	}
}

// reset breaks the connections that are open now, or only the silent ones, so that the process notices.
func (l *link) reset(onlySilent bool) {
	l.conns = l.openConns()
	for _, c := range l.conns {
		if c.silent || !onlySilent {
			c.reset()
		}
	}
	for _, sub := range l.subscriptions {
		if sub.silent || !onlySilent {
			sub.cut()
		}
	}
}
