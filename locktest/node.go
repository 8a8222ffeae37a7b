package locktest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/internal/protocol"
)

// Node is one server. Its address stays the same through restarts.
type Node struct {
	addr      string
	listener  net.Listener // nil in a synctest bubble
	accepting sync.WaitGroup
	network   *network

	mu     sync.Mutex
	server *miniredis.Miniredis // nil once the node is closed
}

func newServer() *miniredis.Miniredis {
	server := miniredis.NewMiniRedis()
	server.ClockTTL(true)
	return server
}

// inBubble reports whether the caller runs under testing/synctest, whose clock has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}

func startNode(index int) (*Node, error) {
	n := &Node{network: newNetwork(), server: newServer()}
	if inBubble() {
		// Fake time stands still while a goroutine waits on a socket. So the address is one that nobody can dial, and has
		// no host name, which go-redis would look up.
		n.addr = fmt.Sprintf("127.0.0.%d:0", index+1)
		return n, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	n.listener, n.addr = listener, listener.Addr().String()
	n.accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			n.serve(client)
		}
	})
	return n, nil
}

func (n *Node) serve(client net.Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		_ = client.Close()
		return
	}
	server, err := n.server.Dial()
	if err != nil {
		_ = client.Close()
		return
	}
	n.network.connect(client, server)
}

func (n *Node) clientOptions() *redis.Options {
	options := &redis.Options{Addr: n.addr}
	if n.listener == nil {
		// A dial never fails, or go-redis would keep a goroutine that outlives the bubble. A stopped node hangs up instead.
		options.Dialer = func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			n.serve(theirs)
			return pipe{ours}, nil
		}
		// go-redis shares the timers for a full pool between all clients, which crashes the next bubble to use one.
		options.PoolSize = 10_000
	}
	return options
}

// Addr returns the node's host:port. In a synctest bubble it is only a name: connect with [Cluster.Clients].
func (n *Node) Addr() string { return n.addr }

// Stop makes the node refuse all connections, until Restart or Heal.
func (n *Node) Stop() { n.network.set(stopped) }

// Cut makes the node silent: what is sent to it waits, and is delivered at Heal.
func (n *Node) Cut() { n.network.set(cut) }

// Heal undoes Cut or Stop. The node still has its keys.
func (n *Node) Heal() { n.network.set(open) }

// Restart replaces the node with an empty one, as a crash without persistence does.
//
// Lockers react as they do in production. A holder keeps its lease, and sets its key again at its next renewal. The node
// is not trusted for new locks until its quarantine ends, which takes 10 s unless WithQuarantine shortens it. To make a
// holder lose its lease, use [Cluster.Lose].
func (n *Node) Restart() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return fmt.Errorf("locktest: restart of %s: %w", n.addr, net.ErrClosed)
	}
	n.network.set(stopped)
	n.server.Close()
	n.server = newServer()
	n.network.set(open)
	return nil
}

func (n *Node) delete(key string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.server != nil && n.server.Del(key)
}

// locks returns the keys that hold a writer or readers.
func (n *Node) locks() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.server == nil {
		return nil
	}
	return slices.DeleteFunc(n.server.Keys(), func(key string) bool { return !n.isLock(key) })
}

func (n *Node) isLock(key string) bool {
	if strings.Contains(key, "__quorlock__:") {
		return false
	}
	if writer, err := n.server.Get(key); err == nil {
		return protocol.Value(writer).Ours()
	}
	readers, _ := n.server.ZMembers(key)
	return len(readers) > 0 && (strings.HasPrefix(readers[0], "#q1.") || strings.HasPrefix(readers[0], "#k1."))
}

func (n *Node) close() {
	if n.listener != nil {
		_ = n.listener.Close()
		n.accepting.Wait()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.network.set(stopped)
	n.network.wait()
	if n.server != nil {
		n.server.Close()
		n.server = nil
	}
}
