package dedicated

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/detach"
)

// server is one server, or the master that Sentinel names.
type server struct {
	addr string
	find func(context.Context) (Client, error)
	// onReplies, if set, sees the result of each pipeline.
	onReplies func([]driver.Command, []driver.Reply)
}

func (s *server) Addr() string { return s.addr }

// open returns a connection on which start has succeeded.
func (s *server) open(ctx context.Context, start func(Wire) error) (*conn, error) {
	c, err := s.openOnce(ctx, start)
	if errors.Is(err, driver.ErrClosed) {
		// A client also closes its link to a server that it has just replaced. Only one that the user closed says so twice.
		return s.openOnce(ctx, start)
	}
	return c, err
}

func (s *server) openOnce(ctx context.Context, start func(Wire) error) (*conn, error) {
	return detach.Call(ctx, func() (*conn, error) {
		client, err := s.find(ctx)
		if err != nil {
			return nil, err
		}
		c := &conn{client: client, wire: client.Dedicate(), onReplies: s.onReplies}
		keep := context.AfterFunc(ctx, c.Close)
		err = client.Translate(start(c.wire))
		if !keep() {
			err = ctx.Err()
		}
		if err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}, (*conn).Close)
}

func (s *server) Dial(ctx context.Context) (driver.Conn, error) {
	// Only a command shows whether the client could connect, or has handed out a stale connection from its pool.
	c, err := s.open(ctx, func(wire Wire) error { return wire.Do([]driver.Command{{"ping"}}, make([]driver.Reply, 1)) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (s *server) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Messages come on the client's goroutine. Passing them here keeps them after live, and before the return.
	messages := make(chan string)
	var ended <-chan error
	c, err := s.open(ctx, func(wire Wire) (err error) {
		ended, err = wire.Subscribe(channel, func(text string) {
			select {
			case messages <- text:
			case <-ctx.Done():
			}
		})
		return err
	})
	if err != nil {
		return err
	}
	defer c.Close()
	live()
	for {
		select {
		case text := <-messages:
			message(text)
		case err := <-ended:
			return c.broken(err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type conn struct {
	client    Client
	wire      Wire
	onReplies func([]driver.Command, []driver.Reply)
	closed    atomic.Bool
}

func (c *conn) Close() {
	if !c.closed.Swap(true) {
		go c.wire.Close()
	}
}

func (c *conn) Do(commands []driver.Command, replies []driver.Reply) error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	if err := c.wire.Do(commands, replies); err != nil {
		return c.broken(err)
	}
	if c.onReplies != nil {
		c.onReplies(commands, replies)
	}
	return nil
}

// broken returns the error for a connection that has ended. Closing a client leaves its dedicated connections open, so
// here the client's "closed" is only about this one.
func (c *conn) broken(err error) error {
	if err = c.client.Translate(err); err == nil || errors.Is(err, driver.ErrClosed) {
		return net.ErrClosed
	}
	return err
}
