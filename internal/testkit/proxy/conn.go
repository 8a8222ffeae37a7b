package proxy

import (
	"bytes"
	"net"
	"time"
)

// conn is one forwarded connection. Proxy.mu guards all but its two ends.
type conn struct {
	client, server net.Conn

	handshake  time.Duration // still to be added to its first request
	held       bool          // by HoldOpen
	tainted    bool          // it has lost bytes in a Blackhole
	forgotten  bool          // it carries nothing any more
	dropReply  bool
	subscribed bool
	asking     bool // the last bytes were the client's
	hungUp     bool // by the client
	closed     bool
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
	target, handshake := p.target, p.handshake
	p.mu.Unlock()
	server, err := net.DialTimeout("tcp", target, time.Second)
	if err != nil {
		return
	}
	c := &conn{client: client, server: server, handshake: handshake}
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
	p.update(func() { p.hangUp(c, from) })
}

// hangUp tells the other end of c that from has hung up.
func (p *Proxy) hangUp(c *conn, from net.Conn) {
	if from == c.client {
		c.hungUp = true
	}
	switch {
	case c.forgotten:
	case from == c.client:
		// The server still runs what it was sent, and then hangs up.
		_ = c.server.(*net.TCPConn).CloseWrite()
	default:
		p.drop(c)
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
	case c.closed, c.forgotten:
	case p.state == Blackhole:
		c.tainted = true
	case request && p.dropAfter != nil && bytes.Contains(data, p.dropAfter):
		p.dropAfter, c.dropReply, ok = nil, true, true
	case !request && c.dropReply:
		p.drop(c)
	default:
		ok = request || !p.deaf || !bytes.Contains(data, []byte("$7\r\nmessage\r\n"))
	}
	delay = p.delay + c.handshake
	c.handshake = 0
	if ok {
		p.note(c, data, request)
	}
	return delay, ok
}

// note keeps track of what has gone through c.
func (p *Proxy) note(c *conn, data []byte, request bool) {
	if request && (bytes.Contains(data, []byte("\nsubscribe\r")) || bytes.Contains(data, []byte("\nSUBSCRIBE\r"))) {
		c.subscribed = true
	}
	if c.asking && !request {
		p.roundTrips++
	}
	c.asking = request
}
