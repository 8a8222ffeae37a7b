// Package dedicated is the driver for rueidis and for its fork valkey-go, whose types differ only in their names. It
// imports neither.
//
// It uses the clients' dedicated connections. Their shared ones will not do: a client may send the end of a pipeline
// again on another connection, where a WAIT would confirm nothing, and it refuses a pipeline that spans slots.
package dedicated

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/quorlock/quorlock/driver"
)

const slots = 16384

// Client is a rueidis.Client or a valkey.Client.
type Client interface {
	// Nodes returns a client for each server that this one knows. It does no I/O.
	Nodes() map[string]Client
	// Dedicate takes a connection for the caller alone. If it cannot connect, the connection's calls say why.
	Dedicate() Wire
	// Touch sends EXISTS for key, and follows a cluster's redirections.
	Touch(ctx context.Context, key string)
	// Slot returns a key's slot. A client that is not in cluster mode adds a flag above the highest slot.
	Slot(key string) int
	// Translate turns the client's errors into [driver.ErrClosed] and [driver.ServerError].
	Translate(err error) error
}

// Wire is a dedicated connection.
type Wire interface {
	// Do is [driver.Conn.Do]. It marks the commands as blocking: the client then sets no deadline on them, and its Close
	// does not wait for them.
	Do(commands []driver.Command, replies []driver.Reply) error
	// Subscribe returns once the server has confirmed. The channel yields the error that ends the subscription.
	Subscribe(channel string, message func(text string)) (<-chan error, error)
	// Close closes the connection. It may take a second.
	Close()
}

// New returns the node of client, which adapts original. It returns nil if original is nil.
func New[C any](original C, adapt func(C) Client) driver.Node {
	if value := reflect.ValueOf(original); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil
	}
	client := adapt(original)
	itself := func(context.Context) (Client, error) { return client, nil }
	// Older versions of the clients have no Mode method.
	switch {
	case client.Slot("key") < slots:
		return newCluster(client)
	case strings.HasSuffix(fmt.Sprintf("%T", original), ".sentinelClient"):
		return &server{addr: "Sentinel master", find: itself}
	default:
		return &server{addr: strings.Join(addrsOf(client), ","), find: itself}
	}
}

func addrsOf(client Client) []string { return slices.Sorted(maps.Keys(client.Nodes())) }
