//go:build unix

// Package drivertest checks a driver against the contract of package driver, on real servers.
package drivertest

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// Target is what a client is to connect to, and how.
type Target struct {
	Addrs              []string
	Cluster            bool
	MasterName         string // Addrs are Sentinels
	Username, Password string
	DB                 int
	Name               string
	RESP2              bool
	Timeout            time.Duration // of the client's reads and writes; 0 for its default
}

// Driver is the driver under test.
type Driver struct {
	// Open returns a node on a new client, and the function that closes that client. An error is the client's own, from
	// one that connects at once.
	Open func(Target) (node driver.Node, closeClient func(), err error)
	// Borrows says that its connections are not dedicated, and that it cannot reach a cluster.
	Borrows bool
	// Resends says that the client repeats a pipeline whose connection broke, and that the driver cannot stop it.
	Resends bool
	// OutlivesClient says that an open connection goes on working when its client is closed.
	OutlivesClient bool
}

// Run runs every check as a parallel subtest.
func Run(t *testing.T, d Driver) {
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(suite{t, d})
		})
	}
}

type suite struct {
	*testing.T
	driver Driver
}

func (s suite) open(target Target) driver.Node {
	s.Helper()
	node, closeClient, err := s.driver.Open(target)
	require.NoError(s, err)
	s.Cleanup(closeClient)
	return node
}

func at(server interface{ Addr() string }) Target { return Target{Addrs: []string{server.Addr()}} }

// Dial returns a connection that is closed when the test ends. The context of the dial has ended.
func Dial(t testing.TB, node driver.Node) driver.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	conn, err := node.Dial(ctx)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// Try sends a pipeline of commands whose words are separated by spaces.
func Try(conn driver.Conn, lines ...string) ([]driver.Reply, error) {
	commands := make([]driver.Command, len(lines))
	for i, line := range lines {
		commands[i] = strings.Fields(line)
	}
	replies := make([]driver.Reply, len(lines))
	return replies, conn.Do(commands, replies)
}

// Do is Try for a pipeline that must be answered.
func Do(t testing.TB, conn driver.Conn, lines ...string) []driver.Reply {
	t.Helper()
	replies, err := Try(conn, lines...)
	require.NoError(t, err)
	return replies
}

// useOnce returns the first error on the way to a command's reply.
func useOnce(ctx context.Context, node driver.Node) error {
	conn, err := node.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	replies, err := Try(conn, "get key")
	if err != nil {
		return err
	}
	return replies[0].Err()
}

func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

// soon is well below the default timeouts of the clients, which must not be what ends a call.
const soon = 2500 * time.Millisecond

func await[T any](t testing.TB, c <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(soon):
		require.FailNow(t, "still waiting for "+what)
	}
	return value
}

// listener is a running Listen.
type listener struct {
	live     chan struct{}
	messages chan string
	done     <-chan error
	stop     context.CancelFunc
}

// listen subscribes to the channel "c".
func (s suite) listen(node driver.Node) listener {
	ctx, stop := context.WithCancel(s.Context())
	l := listener{live: make(chan struct{}, 10), messages: make(chan string, 10), stop: stop}
	l.done = background(func() error {
		return node.Listen(ctx, "c", func() { l.live <- struct{}{} }, func(text string) { l.messages <- text })
	})
	return l
}

func text(s string) driver.Reply   { return driver.Reply{Kind: driver.String, Text: s} }
func integer(n int64) driver.Reply { return driver.Reply{Kind: driver.Integer, Int: n} }
func array(items ...driver.Reply) driver.Reply {
	return driver.Reply{Kind: driver.Array, Items: append([]driver.Reply{}, items...)}
}

// Own reports whether two connections of node are two connections to its server, as borrowed ones are not.
func Own(t testing.TB, node driver.Node) bool {
	a, b := Dial(t, node), Dial(t, node)
	return Do(t, a, "client id")[0].Int != Do(t, b, "client id")[0].Int
}
