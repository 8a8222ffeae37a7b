package locktest

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

type state uint8

const (
	open    state = iota
	cut           // bytes wait, and are delivered later even if their sender has hung up
	stopped       // connections are closed at once
)

// network carries the connections of one node. It waits only in ways that let synctest's clock advance.
type network struct {
	running sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	state   state
	links   map[*link]struct{}
}

// link joins a client's connection to the server's. It works while it is in network.links.
type link struct{ client, server net.Conn }

// flow is one direction of a link. network.mu guards it.
type flow struct {
	waiting []byte
	ended   bool
}

func newNetwork() *network {
	n := &network{links: map[*link]struct{}{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

func (n *network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
}

func (n *network) set(s state) {
	n.update(func() {
		n.state = s
		if s == stopped {
			for l := range n.links {
				n.drop(l)
			}
		}
	})
}

// wait returns once the links of a stopped network have ended.
func (n *network) wait() { n.running.Wait() }

func (n *network) drop(l *link) {
	_ = l.client.Close()
	_ = l.server.Close()
	delete(n.links, l)
}

func (n *network) connect(client, server net.Conn) {
	l := &link{client, server}
	n.update(func() {
		if n.state == stopped {
			n.drop(l)
			return
		}
		n.links[l] = struct{}{}
		var requests, replies flow
		n.running.Go(func() { n.collect(client, &requests) })
		n.running.Go(func() { n.deliver(l, &requests, server) })
		n.running.Go(func() { n.collect(server, &replies) })
		n.running.Go(func() { n.deliver(l, &replies, client) })
	})
}

// collect reads without limit, as a pipe has no buffer: miniredis would freeze on a client that is not reading.
func (n *network) collect(from net.Conn, f *flow) {
	buffer := make([]byte, 16<<10)
	for {
		size, err := from.Read(buffer)
		n.update(func() {
			f.waiting = append(f.waiting, buffer[:size]...)
			f.ended = err != nil
		})
		if err != nil {
			return
		}
	}
}

func (n *network) deliver(l *link, f *flow, to net.Conn) {
	for data := n.next(l, f); data != nil; data = n.next(l, f) {
		// A client that has gone must not keep the server from running what it sent.
		_, _ = to.Write(data)
	}
}

// next waits for bytes that may be delivered. It returns nil, with the link dropped, when no more will come.
func (n *network) next(l *link, f *flow) []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		_, connected := n.links[l]
		switch {
		case !connected:
			return nil
		case n.state == open && len(f.waiting) > 0:
			data := f.waiting
			f.waiting = nil
			return data
		case n.state == open && f.ended:
			n.drop(l)
			n.changed.Broadcast()
			return nil
		}
		n.changed.Wait()
	}
}

// pipe is a client's end of a connection in memory. It reports a hang-up as a socket does.
type pipe struct{ net.Conn }

func (p pipe) Write(data []byte) (int, error) {
	n, err := p.Conn.Write(data)
	if errors.Is(err, io.ErrClosedPipe) {
		err = &net.OpError{Op: "write", Net: "pipe", Err: syscall.EPIPE}
	}
	return n, err
}
