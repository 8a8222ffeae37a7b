package locktest

import (
	"sync"

	"github.com/alicebob/miniredis/v2"

	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

// Node is one server. Its address stays the same through restarts.
type Node struct {
	front *proxy.Proxy

	mu     sync.Mutex
	server *miniredis.Miniredis
}

func startServer() (*miniredis.Miniredis, error) {
	server, err := miniredis.Run()
	if err == nil {
		server.ClockTTL(true)
	}
	return server, err
}

func startNode() (*Node, error) {
	server, err := startServer()
	if err != nil {
		return nil, err
	}
	front, err := proxy.New(server.Addr())
	if err != nil {
		server.Close()
		return nil, err
	}
	return &Node{front: front, server: server}, nil
}

// Addr returns the node's host:port.
func (n *Node) Addr() string { return n.front.Addr() }

// Stop makes the node refuse all connections, until Restart or Heal.
func (n *Node) Stop() { n.front.Set(proxy.Refusing) }

// Cut makes the node silent: what is sent to it waits, and is delivered at Heal.
func (n *Node) Cut() { n.front.Set(proxy.Stalled) }

// Heal undoes Cut or Stop. The node still has its keys.
func (n *Node) Heal() { n.front.Set(proxy.Open) }

// Restart replaces the node with an empty one, as a crash without persistence does.
func (n *Node) Restart() error {
	server, err := startServer()
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.front.Retarget(server.Addr())
	n.server.Close()
	n.server = server
	n.Heal()
	return nil
}

func (n *Node) delete(key string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.server.Del(key)
}

func (n *Node) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.front.Close()
	n.server.Close()
}
