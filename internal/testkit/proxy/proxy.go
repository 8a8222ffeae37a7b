// Package proxy is a TCP link on loopback that can be made slow or faulty.
package proxy

import (
	"net"
	"sync"
	"time"
)

// State is what a link does with traffic.
type State uint8

// The states.
const (
	Open      State = iota
	Refusing        // connections are closed at once
	Stalled         // bytes are kept, and delivered when the link opens, even if their sender has hung up
	Blackhole       // bytes vanish; connections that lost some are closed when the state changes
)

// Proxy forwards connections to one target.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond
	target    string
	state     State
	delay     time.Duration
	handshake time.Duration
	dropAfter []byte
	deaf      bool
	conns     map[*conn]struct{}

	roundTrips int
}

// New returns an open link to target on a free port.
func New(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, conns: map[*conn]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the address to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// Set changes the state.
func (p *Proxy) Set(state State) {
	p.update(func() {
		p.state = state
		for c := range p.conns {
			if state == Refusing || c.tainted && state != Blackhole {
				p.drop(c)
			}
		}
	})
}

// Retarget sends new connections elsewhere and closes the old ones, as a failover does.
func (p *Proxy) Retarget(target string) {
	p.update(func() {
		p.target = target
		for c := range p.conns {
			p.drop(c)
		}
	})
}

// Move sends new connections elsewhere and leaves the old ones open, as a change of DNS or of a virtual address does.
func (p *Proxy) Move(target string) { p.update(func() { p.target = target }) }

// ForgetOpen silently drops the connections that are open now, as a NAT does: their bytes vanish for good, and neither
// end hears of it, or of the other's hang-up. New connections work.
func (p *Proxy) ForgetOpen() {
	p.update(func() {
		for c := range p.conns {
			c.forgotten = true
		}
	})
}

// ForgetSubscribed is ForgetOpen for the connections that have subscribed to a channel.
func (p *Proxy) ForgetSubscribed() {
	p.update(func() {
		for c := range p.conns {
			c.forgotten = c.forgotten || c.subscribed
		}
	})
}

// DelayHandshake adds d to the first request of each new connection.
func (p *Proxy) DelayHandshake(d time.Duration) { p.update(func() { p.handshake = d }) }

// Connections returns the number of connections that clients have open.
func (p *Proxy) Connections() (open int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.conns {
		if !c.hungUp {
			open++
		}
	}
	return open
}

// RoundTrips returns how often a client has sent something and a server has begun to answer.
func (p *Proxy) RoundTrips() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTrips
}

// Delay adds d in each direction.
func (p *Proxy) Delay(d time.Duration) { p.update(func() { p.delay = d }) }

// DropReplyTo delivers the next request that contains text, and closes its connection instead of delivering the reply.
func (p *Proxy) DropReplyTo(text string) { p.update(func() { p.dropAfter = []byte(text) }) }

// DropMessages makes published messages vanish, or stops doing so.
func (p *Proxy) DropMessages(drop bool) { p.update(func() { p.deaf = drop }) }

// HoldOpen stalls the connections that are open now and lets new ones overtake them, until deliver is called.
func (p *Proxy) HoldOpen() (deliver func()) {
	hold := func(held bool) {
		p.update(func() {
			for c := range p.conns {
				c.held = held
			}
		})
	}
	hold(true)
	return func() { hold(false) }
}

// Close closes the port and all connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Refusing)
	p.running.Wait()
}
