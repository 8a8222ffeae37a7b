package gateway

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
)

// session is one client's connection. Only serve uses it, apart from hangUp and the pushes.
type session struct {
	gateway  *Gateway
	id       int
	client   net.Conn
	requests *bufio.Reader
	ctx      context.Context // its end closes the session's connections
	hangUp   context.CancelFunc
	greeting []command            // to repeat on each new upstream
	upstream map[string]*upstream // by address
	pushes   []byte               // guarded by Gateway.mu

	wantsPushes atomic.Bool
}

type upstream struct {
	net.Conn
	replies *bufio.Reader
}

func newSession(g *Gateway, id int, client net.Conn) *session {
	s := &session{gateway: g, id: id, client: client, requests: bufio.NewReader(client), upstream: map[string]*upstream{}}
	s.ctx, s.hangUp = context.WithCancel(context.Background())
	context.AfterFunc(s.ctx, func() { _ = client.Close() })
	return s
}

func (s *session) serve() {
	defer s.end()
	for {
		c, err := readCommand(s.requests)
		if err != nil {
			return
		}
		if c[0] == "subscribe" && !s.gateway.sharded() {
			s.relay(c)
			return
		}
		pushes := s.takePushes()
		if _, err := s.client.Write(append(pushes, s.answer(c)...)); err != nil {
			return
		}
	}
}

func (s *session) end() {
	s.hangUp()
	s.gateway.mu.Lock()
	defer s.gateway.mu.Unlock()
	delete(s.gateway.sessions, s)
}

func (s *session) takePushes() []byte {
	s.gateway.mu.Lock()
	defer s.gateway.mu.Unlock()
	pushes := s.pushes
	s.pushes = nil
	return pushes
}

func (s *session) answer(c command) []byte {
	g := s.gateway
	key, keyed := c.firstKey()
	switch {
	case g.sharded() && !keyed && c[0] != "ping":
		return failure(fmt.Sprintf("ERR unknown command '%s'", c[0]))
	case c.is("client", "id"):
		return fmt.Appendf(nil, ":%d\r\n", s.id)
	case c.is("client", "maint_notifications") && g.options.Maintenance:
		s.wantsPushes.Store(true)
		return []byte("+OK\r\n")
	}
	c, known := g.rewrite(c)
	if !known {
		return failure("NOSCRIPT No matching script. Please use EVAL.")
	}
	reply, err := s.forward(g.target(g.Shard(key)), c)
	if err != nil {
		return failure("ERR upstream failure")
	}
	if c[0] == "hello" || c[0] == "auth" || c[0] == "select" {
		s.greeting = append(s.greeting, c)
	}
	if c[0] == "info" && g.options.NoRunID {
		return bytes.Replace(reply, []byte("\nrun_id:"), []byte("\nhidden:"), 1)
	}
	return reply
}

// forward sends c to the server at addr. Like a real proxy, it replaces a broken connection without telling the client.
func (s *session) forward(addr string, c command) ([]byte, error) {
	if up := s.upstream[addr]; up != nil {
		if reply, err := up.do(c); err == nil {
			return reply, nil
		}
	}
	up, err := s.dial(addr)
	if err != nil {
		return nil, err
	}
	s.upstream[addr] = up
	return up.do(c)
}

func (s *session) dial(addr string) (*upstream, error) {
	conn, err := new(net.Dialer).DialContext(s.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	up := &upstream{conn, bufio.NewReader(conn)}
	for _, c := range s.greeting {
		if _, err := up.do(c); err != nil {
			return nil, err
		}
	}
	return up, nil
}

func (up *upstream) do(c command) ([]byte, error) {
	if _, err := up.Write(c.encode()); err != nil {
		return nil, err
	}
	reply, err := read(up.replies)
	return reply.raw, err
}

// relay sends subscribe, and then copies bytes both ways until either end hangs up.
func (s *session) relay(subscribe command) {
	up, err := s.dial(s.gateway.target(0))
	if err != nil {
		return
	}
	s.gateway.running.Go(func() {
		defer s.hangUp()
		_, _ = io.Copy(s.client, up.replies)
	})
	_, _ = io.Copy(up, io.MultiReader(bytes.NewReader(subscribe.encode()), s.requests))
}
