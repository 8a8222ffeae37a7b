// Package driver is what quorlock needs from a Redis client: connections of its own, and a subscription.
//
// A driver only carries commands and replies. Timeouts, retries, batching, cluster routing and the replacement of bad
// connections are quorlock's, so they are the same with every client. The drivers are in this package's subfolders.
package driver

import (
	"context"
	"errors"
)

// ErrClosed is in the error of a call that failed because the user has closed the client.
var ErrClosed = errors.New("the Redis client is closed")

// Node is one Redis: a server, the master that Sentinel names, or a [Cluster]. It is safe for concurrent use.
type Node interface {
	// Addr names the node in errors. It holds no password.
	Addr() string

	// Dial opens a connection that is logged in and has its database selected. Under Sentinel it asks for the master
	// anew. It tries once, and returns soon after ctx ends. The connection outlives ctx.
	Dial(ctx context.Context) (Conn, error)

	// Listen subscribes to channel on a new connection. It calls live once the server confirms, and then message for
	// each message. It never reconnects: it returns when the connection fails, and soon after ctx ends.
	Listen(ctx context.Context, channel string, live func(), message func(text string)) error
}

// Conn is a connection to one server.
type Conn interface {
	// Do sends commands as one pipeline on one network connection, once, and stores the reply to commands[i] in
	// replies[i]. It has no timeout, and keeps neither slice. Only one Do runs at a time.
	//
	// A server's refusal of a command is in that command's reply. An error from Do means that the connection is broken,
	// and that any of the commands may have run or may still run.
	Do(commands []Command, replies []Reply) error

	// Close closes the connection, and makes a Do that is running return at once. It does not block, and may be called
	// from any goroutine and more than once.
	Close()
}

// Cluster is a Node whose keys are spread over masters by slot. Its own Dial and Listen reach any one of its servers.
type Cluster interface {
	Node

	// Seeds returns the addresses at which to ask for the slot map. It does no I/O.
	Seeds() []string

	// Server returns the server at addr, with the cluster's settings. It does no I/O.
	Server(addr string) Node

	// FixedSlots returns the slot map if it comes from the client, as the servers are no Redis Cluster and do not
	// redirect. Otherwise it returns nil, nil at once.
	FixedSlots(ctx context.Context) ([]SlotRange, error)
}

// SlotRange is the slots from First up to and including Last, and the address of their master.
type SlotRange struct {
	First, Last int
	Addr        string
}

// Command is a command's name, in lower case, and its arguments.
type Command []string

// Kind is the type of a Reply.
type Kind uint8

// The kinds of reply.
const (
	Nil     Kind = iota
	Integer      // in Int
	String       // in Text; a status such as OK too
	Array        // in Items; a map is its keys and values in turn
	Failure      // the server refused the command, and Text says why
)

// Reply is a server's answer to one command.
type Reply struct {
	Kind  Kind
	Int   int64
	Text  string
	Items []Reply
}

// ServerError is the text of a server's refusal, such as "WRONGPASS invalid username-password pair". Dial and Listen
// return one when the server refuses the login or the subscription.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// Err returns a Failure as a [ServerError], and nil for any other reply.
func (r Reply) Err() error {
	if r.Kind == Failure {
		return ServerError(r.Text)
	}
	return nil
}

// Item returns the item at index i, or a Nil reply if there is none.
func (r Reply) Item(i int) Reply {
	if i < len(r.Items) {
		return r.Items[i]
	}
	return Reply{}
}
