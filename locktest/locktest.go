// Package locktest runs Redis nodes inside the process, for tests and examples. They need nothing but Go, and they can
// be stopped, restarted empty and cut off.
//
// Keys expire by the clock of the test. In a [testing/synctest] bubble that is fake time and no socket is used, so a test
// of a lost lease, or of a MinHold of a day, takes milliseconds:
//
//	synctest.Test(t, func(t *testing.T) {
//		locker := locktest.New(t)
//		...
//		time.Sleep(24 * time.Hour)
//	})
//
// Make the cluster inside the bubble, with the bubble's t.
//
// The nodes are miniredis servers: right for testing what a program does with a lock, and far slower than Redis.
package locktest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// New returns a Locker on a node of its own. Both are closed when the test ends.
func New(t TB, opts ...quorlock.Option) *quorlock.Locker {
	t.Helper()
	locker, err := NewCluster(t, 1).Locker(opts...)
	if err != nil {
		t.Fatalf("locktest: %v", err)
	}
	return locker
}

// NewCluster starts n nodes, which are closed when the test ends.
func NewCluster(t TB, n int) *Cluster {
	t.Helper()
	c, err := Start(n)
	if err != nil {
		t.Fatalf("locktest: %v", err)
	}
	t.Cleanup(c.Close)
	return c
}

// Cluster is a set of independent nodes.
type Cluster struct {
	Nodes []*Node

	mu      sync.Mutex
	lockers []*quorlock.Locker
	clients []redis.UniversalClient
}

// Start starts n nodes, on free loopback ports unless it is called in a synctest bubble. The caller must Close them.
func Start(n int) (*Cluster, error) {
	if n < 1 {
		return nil, fmt.Errorf("%w: a cluster of %d nodes", quorlock.ErrInvalid, n)
	}
	c := &Cluster{}
	for i := range n {
		node, err := startNode(i)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.Nodes = append(c.Nodes, node)
	}
	return c, nil
}

// Clients returns a new client for each node. Close closes them.
func (c *Cluster) Clients() []redis.UniversalClient {
	clients := make([]redis.UniversalClient, len(c.Nodes))
	for i, node := range c.Nodes {
		clients[i] = redis.NewClient(node.clientOptions())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients = append(c.clients, clients...)
	return clients
}

// Locker returns a new Locker, as another process would have: single on one node, redlock on several. Close closes it.
func (c *Cluster) Locker(opts ...quorlock.Option) (locker *quorlock.Locker, err error) {
	if clients := c.Clients(); len(clients) == 1 {
		locker, err = single.New(clients[0], opts...)
	} else {
		locker, err = redlock.New(clients, opts...)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lockers = append(c.lockers, locker)
	return locker, nil
}

// Lose deletes a lock's key, which is its prefix and name, from every node. Its holder finds the lease lost at the next
// renewal, or at once by calling Extend. It fails if no node has the key.
func (c *Cluster) Lose(key string) error {
	found := false
	for _, node := range c.Nodes {
		found = node.delete(key) || found
	}
	if !found {
		return errors.New("locktest: no node has the key " + key)
	}
	return nil
}

// Held returns the locks that a majority of the nodes has now, sorted, whether or not those nodes can be reached. Each is
// given by its key, which is its prefix and name. At the end of a test it shows a lock that was never unlocked, or one
// that MinHold still keeps.
func (c *Cluster) Held() []string {
	copies := map[string]int{}
	for _, node := range c.Nodes {
		for _, key := range node.locks() {
			copies[key]++
		}
	}
	maps.DeleteFunc(copies, func(_ string, n int) bool { return 2*n <= len(c.Nodes) })
	return slices.Sorted(maps.Keys(copies))
}

// Close closes the cluster's Lockers, clients and nodes.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, locker := range c.lockers {
		_ = locker.Close()
	}
	for _, client := range c.clients {
		_ = client.Close()
	}
	for _, node := range c.Nodes {
		node.close()
	}
}
