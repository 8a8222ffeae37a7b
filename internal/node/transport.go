package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Transport reaches one server. The simulation has its own.
type Transport interface {
	Addr() string
	// Exec runs cmds in order on one connection, and leaves a result or an error in each.
	Exec(ctx context.Context, timeout time.Duration, cmds []redis.Cmder)
	// Listen subscribes to channel until ctx ends or the connection fails. It calls live once the server confirms.
	Listen(ctx context.Context, timeout time.Duration, channel string, live func(), message func(string)) error
}

// clientTransport is the Transport over a go-redis client.
type clientTransport struct {
	client redis.UniversalClient
	addr   string
	clone  atomic.Pointer[timedClient]
}

// cloneLife bounds how long a clone misses a hook that is added to the user's client.
const cloneLife = 10 * time.Millisecond

type timedClient struct {
	*redis.Client
	timeout time.Duration
	made    time.Time
}

func (t *clientTransport) Addr() string { return t.addr }

// timed returns a client whose reads and writes end after timeout, as go-redis ignores a context once it is on the
// socket. The clone shares the user's connections, so it is never closed.
func (t *clientTransport) timed(timeout time.Duration) redis.UniversalClient {
	client, ok := t.client.(*redis.Client)
	if !ok {
		return t.client
	}
	clone := t.clone.Load()
	if clone == nil || clone.timeout != timeout || time.Since(clone.made) > cloneLife {
		clone = &timedClient{client.WithTimeout(timeout), timeout, time.Now()}
		t.clone.Store(clone)
	}
	return clone.Client
}

// bounded reports whether t enforces the timeout given to Exec, so that a caller may run a batch itself.
func bounded(t Transport) bool {
	if t, ok := t.(*clientTransport); ok {
		_, ok = t.client.(*redis.Client)
		return ok
	}
	return false
}

func (t *clientTransport) Exec(ctx context.Context, timeout time.Duration, cmds []redis.Cmder) {
	pipe := t.timed(timeout).Pipeline()
	_ = pipe.Process(ctx, once{cmds[0].(*redis.Cmd)})
	_ = pipe.BatchProcess(ctx, cmds[1:]...)
	if _, err := pipe.Exec(ctx); err != nil && !refused(err) {
		// A hook can fail a pipeline without touching its commands.
		for _, cmd := range cmds {
			if cmd.Err() == nil {
				cmd.SetErr(err)
			}
		}
	}
}

// once keeps go-redis from sending its pipeline again unseen: a repeated release would look like a lost lock.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

func (t *clientTransport) Listen(
	ctx context.Context, timeout time.Duration, channel string, live func(), message func(string),
) error {
	sub := t.timed(timeout).Subscribe(ctx)
	defer sub.Close()
	// Only closing it interrupts a read.
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	if err := sub.Subscribe(ctx, channel); err != nil {
		return err
	}
	for wait := timeout; ; wait = 0 {
		received, err := sub.ReceiveTimeout(ctx, wait)
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Subscription:
			live()
		case *redis.Message:
			message(m.Payload)
		}
	}
}
