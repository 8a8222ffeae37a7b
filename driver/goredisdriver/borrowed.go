package goredisdriver

import (
	"context"
	"net"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/detach"
)

// borrowed is the node of a client whose settings are hidden. Each pipeline takes a connection from the client's pool.
type borrowed struct {
	client redis.UniversalClient
	addr   string
}

func (b *borrowed) Addr() string { return b.addr }

// Dial does no I/O, so a failure to connect shows in Do.
func (b *borrowed) Dial(ctx context.Context) (driver.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := &borrowedConn{client: b.client}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func (b *borrowed) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	subscription, err := detach.Call(ctx, func() (*redis.PubSub, error) {
		subscription := b.client.Subscribe(ctx)
		if err := subscription.Subscribe(ctx, channel); err != nil {
			_ = subscription.Close()
			return nil, err
		}
		return subscription, nil
	}, func(late *redis.PubSub) { _ = late.Close() })
	if err != nil {
		return translate(err)
	}
	return receive(ctx, subscription, live, message)
}

type borrowedConn struct {
	client redis.UniversalClient
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
}

func (c *borrowedConn) Close() { c.cancel() }

func (c *borrowedConn) Do(commands []driver.Command, replies []driver.Reply) error {
	err := execDetached(c.ctx, sendOnce{c.client.Pipeline()}, newCommands(c.ctx, commands), replies)
	if err != nil && c.ctx.Err() != nil {
		return net.ErrClosed
	}
	return translate(err)
}

// sendOnce keeps go-redis, from v9.19 on, from sending a pipeline again unseen: a repeated release would look like a
// lost lock. One marked command protects them all.
type sendOnce struct{ redis.Pipeliner }

func (p sendOnce) Process(ctx context.Context, cmd redis.Cmder) error {
	if p.Len() == 0 {
		cmd = noRetry{cmd.(*redis.Cmd)}
	}
	return p.Pipeliner.Process(ctx, cmd)
}

type noRetry struct{ *redis.Cmd }

func (noRetry) NoRetry() bool { return true }
