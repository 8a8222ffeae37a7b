// Package vote puts questions to all of a Locker's nodes at once, collects the answers, and has package quorum decide
// each question as soon as its outcome is certain. A single server is a quorum of one.
//
// Each of its mutexes is held alone, and never while a node is sent anything or a callback runs.
package vote

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// MaxNodes is the most nodes that a quorum can have.
const MaxNodes = 64

// AutoAcks is the Config.Acks that follows a master's number of replicas.
const AutoAcks = node.AutoAcks

type (
	// Config is how the nodes are used. Open fills in Index and OnMarker.
	Config = node.Config
	// Timeouts bound the wait for a node's answer.
	Timeouts = node.Timeouts
)

// Nodes is a Locker's nodes.
type Nodes struct {
	all    []*node.Node
	guard  quorum.Guard
	keys   protocol.Keyspace
	copier copier
	spare  sync.Pool // of *Round

	mu      sync.Mutex
	markers []protocol.Marker      // each node's latest
	twins   atomic.Pointer[[2]int] // two nodes that are one server
}

// Open returns the Nodes on servers. It does no I/O.
func Open(servers []driver.Node, cfg Config) (*Nodes, error) {
	switch {
	case len(servers) == 0:
		return nil, errors.New("there are no clients")
	case len(servers) > MaxNodes:
		return nil, fmt.Errorf("%d clients are above the limit of %d", len(servers), MaxNodes)
	}
	n := &Nodes{guard: cfg.Guard, keys: protocol.Keyspace{Prefix: cfg.Prefix}, markers: make([]protocol.Marker, len(servers))}
	n.copier.init(n, len(servers))
	if !cfg.Guard.Single {
		cfg.OnMarker = n.seeMarker
	}
	for i, server := range servers {
		cfg.Index = i
		if err := n.add(server, cfg); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Nodes) add(server driver.Node, cfg Config) error {
	number := cfg.Index + 1
	if server == nil {
		return fmt.Errorf("node %d: the client is nil", number)
	}
	// Only an address shows a server that is listed twice. Where a driver has none to give, the markers show it.
	addr := server.Addr()
	if strings.Contains(addr, " ") {
		addr = fmt.Sprint(addr, " ", number)
	}
	for i, other := range n.all {
		if other.Addr() == addr {
			return fmt.Errorf("nodes %d and %d are the same server, %s", i+1, number, addr)
		}
	}
	added, err := node.New(server, addr, cfg)
	if err != nil {
		return fmt.Errorf("node %d: %w", number, err)
	}
	n.all = append(n.all, added)
	return nil
}

// Len returns the number of nodes.
func (n *Nodes) Len() int { return len(n.all) }

// Guard returns the restart guard that the nodes are judged by.
func (n *Nodes) Guard() quorum.Guard { return n.guard }

// Key returns the key of the lock called name.
func (n *Nodes) Key(name string) string { return n.keys.Lock(name) }

func (n *Nodes) seeMarker(i int, m protocol.Marker) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.markers[i] = m
	for j := range n.markers {
		if other := &n.markers[j]; j != i && other.ID != "" && other.SameServer(&m) {
			n.twins.Store(&[2]int{min(i, j), max(i, j)})
		}
	}
}

// Check returns an error once two nodes have turned out to be one server.
func (n *Nodes) Check() error {
	if pair := n.twins.Load(); pair != nil {
		return fmt.Errorf("%s and %s are the same server", n.all[pair[0]].Addr(), n.all[pair[1]].Addr())
	}
	return nil
}

// Close finishes the copies that are due, and gives what else is pending until deadline.
func (n *Nodes) Close(deadline time.Time, timeouts Timeouts) {
	if n.copier.close(timeouts) {
		deadline = time.Now().Add(timeouts.Usual)
	}
	var closing sync.WaitGroup
	for _, one := range n.all {
		closing.Go(func() { one.Close(deadline) })
	}
	closing.Wait()
}
