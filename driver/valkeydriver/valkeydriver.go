// Package valkeydriver connects quorlock to Redis through valkey-go: a server, a master under Sentinel, or a cluster.
//
//	locker, err := single.Open(valkeydriver.New(client))
//
// Its few connections come from the client's pool for blocking commands, so BlockingPoolSize must leave room for them.
// Close the Locker before the client, as closing the client does not end connections that are in use.
//
// On a cluster, keep a new master out of InitAddress until it has a slot. The client hides such a server, so the locks in
// the first slot that moves to it would be unavailable until that move ends.
package valkeydriver

import (
	"context"
	"errors"

	"github.com/valkey-io/valkey-go"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/dedicated"
)

// New returns the node that client reaches, for single.Open or redlock.Open. It does no I/O, and the client stays the
// caller's to close.
func New(client valkey.Client) driver.Node { return dedicated.New(client, adapt) }

type adapter struct{ client valkey.Client }

func adapt(client valkey.Client) dedicated.Client { return adapter{client} }

func (a adapter) Nodes() map[string]dedicated.Client {
	nodes := map[string]dedicated.Client{}
	for addr, node := range a.client.Nodes() {
		nodes[addr] = adapt(node)
	}
	return nodes
}

func (a adapter) Dedicate() dedicated.Wire {
	client, _ := a.client.Dedicate() // Close gives it back
	return &wire{DedicatedClient: client}
}

func (a adapter) exists(key string) valkey.Completed {
	return a.client.B().Arbitrary("exists").Keys(key).Build()
}

func (a adapter) Touch(ctx context.Context, key string) { a.client.Do(ctx, a.exists(key)) }

func (a adapter) Slot(key string) int {
	command := a.exists(key)
	return int(command.Slot())
}

func (adapter) Translate(err error) error {
	if refusal, ok := errors.AsType[*valkey.ValkeyError](err); ok {
		return driver.ServerError(refusal.Error())
	}
	if errors.Is(err, valkey.ErrClosing) {
		return driver.ErrClosed
	}
	return err
}

type wire struct {
	valkey.DedicatedClient
	batch []valkey.Completed
}

func (w *wire) Do(commands []driver.Command, replies []driver.Reply) error {
	w.batch = w.batch[:0]
	for _, command := range commands {
		w.batch = append(w.batch, w.B().Arbitrary(command...).Blocking())
	}
	return dedicated.ReadReplies(w.DoMulti(context.Background(), w.batch...), replies, valkey.ValkeyResult.NonValkeyError)
}

func (w *wire) Subscribe(channel string, message func(string)) (<-chan error, error) {
	ended := w.SetPubSubHooks(valkey.PubSubHooks{OnMessage: func(m valkey.PubSubMessage) { message(m.Message) }})
	return ended, w.DedicatedClient.Do(context.Background(), w.B().Subscribe().Channel(channel).Build()).Error()
}
