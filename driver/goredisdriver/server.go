package goredisdriver

import (
	"context"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/detach"
)

// server is the node of a *redis.Client.
type server struct {
	addr    string
	options *redis.Options
	view    clientView
}

func newServer(client *redis.Client) driver.Node {
	addr := client.Options().Addr
	if addr == "FailoverClient" {
		addr = "Sentinel master"
	}
	view, ok := viewOf(client)
	if !ok {
		return &borrowed{client: client, addr: addr}
	}
	return &server{addr: addr, options: client.Options(), view: view}
}

func (s *server) Addr() string { return s.addr }

// open returns a session on which start has succeeded. The user's dialer, hooks and credentials may all ignore ctx.
func (s *server) open(ctx context.Context, start func(*session) error) (*session, error) {
	opened, err := detach.Call(ctx, func() (*session, error) {
		opened, err := openSession(ctx, s.options, s.view)
		if err != nil {
			return nil, err
		}
		keep := context.AfterFunc(ctx, func() { _ = opened.socket.Close() })
		err = start(opened)
		if !keep() {
			err = ctx.Err()
		}
		if err != nil {
			opened.close()
			return nil, err
		}
		return opened, nil
	}, (*session).close)
	return opened, translate(err)
}

func (s *server) Dial(ctx context.Context) (driver.Conn, error) {
	opened, err := s.open(ctx, func(opened *session) error { return opened.logIn(ctx) })
	if err != nil {
		return nil, err
	}
	c := &conn{session: opened, pipeline: opened.client.Pipeline()}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func (s *server) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	var subscription *redis.PubSub
	opened, err := s.open(ctx, func(opened *session) error {
		subscription = opened.client.Subscribe(ctx)
		return subscription.Subscribe(ctx, channel)
	})
	if err != nil {
		return err
	}
	defer opened.close()
	return receive(ctx, subscription, live, message)
}

// receive reads a subscription until it fails or ctx ends, and closes it.
func receive(ctx context.Context, subscription *redis.PubSub, live func(), message func(string)) error {
	defer subscription.Close()
	// Only closing it interrupts a read.
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for {
		received, err := subscription.Receive(context.WithoutCancel(ctx))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return translate(err)
		}
		switch m := received.(type) {
		case *redis.Subscription:
			live()
		case *redis.Message:
			message(m.Payload)
		}
	}
}

// conn is a connection of quorlock's own.
type conn struct {
	session  *session
	pipeline redis.Pipeliner
	reused   commandCache
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
}

func (c *conn) Close() {
	c.cancel()
	c.session.close()
}

func (c *conn) Do(commands []driver.Command, replies []driver.Reply) error {
	if c.ctx.Err() != nil {
		return net.ErrClosed
	}
	err := c.do(commands, replies)
	if err == nil {
		return nil
	}
	if c.ctx.Err() != nil {
		// It is the private client that is closed, not the user's.
		return net.ErrClosed
	}
	c.Close()
	return translate(err)
}

func (c *conn) do(commands []driver.Command, replies []driver.Reply) error {
	if c.session.user.closed() {
		return redis.ErrClosed
	}
	c.session.adoptHooks()
	if c.session.hooks > 0 {
		// A hook may block, and may keep or change its commands.
		return execDetached(c.ctx, c.pipeline, newCommands(c.ctx, commands), replies)
	}
	cmds := c.reused.fill(c.ctx, commands)
	return readReplies(cmds, exec(c.ctx, c.pipeline, cmds), replies)
}
