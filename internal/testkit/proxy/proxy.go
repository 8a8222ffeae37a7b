// Package proxy is a TCP link on loopback that can be made slow or faulty.
package proxy

import (
	"bytes"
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
	dropAfter []byte
	deaf      bool
	conns     map[*conn]struct{}
}

// conn is one forwarded connection. Proxy.mu guards its flags.
type conn struct {
	client, server net.Conn
	held           bool
	tainted        bool
	dropReply      bool
	closed         bool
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

func (p *Proxy) drop(c *conn) {
	c.closed = true
	_, _ = c.client.Close(), c.server.Close()
	delete(p.conns, c)
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.DialTimeout("tcp", target, time.Second)
	if err != nil {
		return
	}
	c := &conn{client: client, server: server}
	p.update(func() {
		if p.conns[c] = struct{}{}; p.state == Refusing || p.target != target {
			p.drop(c)
		}
	})
	p.running.Go(func() { p.pump(c, server, client) })
	p.pump(c, client, server)
}

type chunk struct {
	data []byte
	read time.Time
}

// pump copies one direction. Reading runs ahead of writing, so that a delay does not limit throughput.
func (p *Proxy) pump(c *conn, from, to net.Conn) {
	chunks := make(chan chunk, 256)
	p.running.Go(func() {
		defer close(chunks)
		for buf := make([]byte, 32<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buf[:n]), time.Now()}
		}
	})
	for ch := range chunks {
		if delay, ok := p.admit(c, ch.data, from == c.client); ok {
			time.Sleep(time.Until(ch.read.Add(delay)))
			_, _ = to.Write(ch.data)
		}
	}
	if from == c.client {
		// The server still runs what it was sent, and then hangs up.
		_ = c.server.(*net.TCPConn).CloseWrite()
	} else {
		p.update(func() { p.drop(c) })
	}
}

// admit waits while c is stalled, and says whether data goes through.
func (p *Proxy) admit(c *conn, data []byte, request bool) (delay time.Duration, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !c.closed && (c.held || p.state == Stalled) {
		p.changed.Wait()
	}
	switch {
	case c.closed:
	case p.state == Blackhole:
		c.tainted = true
	case request && p.dropAfter != nil && bytes.Contains(data, p.dropAfter):
		p.dropAfter, c.dropReply, ok = nil, true, true
	case !request && c.dropReply:
		p.drop(c)
	default:
		ok = request || !p.deaf || !bytes.Contains(data, []byte("$7\r\nmessage\r\n"))
	}
	return p.delay, ok
}
