// Package node is the only path to Redis. A Node batches the operations of all callers into pipelines on connections of
// its own, keeps their order on each key, answers each in bounded time, and says with each vote what state the server
// was in. It decides nothing that safety depends on: it asks package quorum.
//
// Mutexes: link.mu, guard.mu, cluster.mu, inbox.mu and retries.mu are each held alone, and never during I/O or a call to
// a Sink or Listener.
package node

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// AutoAcks is the Config.Acks that follows the master's number of replicas.
const AutoAcks = -1

var keySeed = maphash.MakeSeed()

// Config is how a Node is used.
type Config struct {
	Prefix        string
	Index         int // among the Locker's nodes
	Guard         quorum.Guard
	Acks          int // replica acknowledgements that a yes needs
	AllowEviction bool
	// Closing is closed when callers must stop waiting. It may be nil.
	Closing <-chan struct{}
	// OnMarker sees each new marker before any vote that carries it. It may be nil.
	OnMarker func(index int, m protocol.Marker)
	// OnFault hears when a server stops answering or loses a protection, and with a nil error when it answers again. It
	// must not block, and may be nil.
	OnFault func(addr string, err error)
}

// Node is one server, or one cluster.
type Node struct {
	cfg     Config
	keys    protocol.Keyspace
	addr    string
	channel string
	link    *link    // to the server; nil on a cluster
	cluster *cluster // nil off a cluster
	inbox   inbox
	retries retries
	hot     hotKeys

	closed  atomic.Bool
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	closing sync.Once
}

// New returns a Node for server, which errors call addr. It does no I/O.
func New(server driver.Node, addr string, cfg Config) (*Node, error) {
	n := &Node{cfg: cfg, keys: protocol.Keyspace{Prefix: cfg.Prefix}, addr: addr}
	n.channel = n.keys.NewChannel()
	n.inbox.node, n.inbox.server = n, server
	switch c, isCluster := server.(driver.Cluster); {
	case !isCluster:
		n.link = newLink(n, server, addr)
	case !cfg.Guard.Single:
		return nil, errors.New("a ClusterClient is not an independent master: use the single backend")
	case !n.keys.CanBeSlotted():
		return nil, errStrayBrace
	default:
		n.cluster = newCluster(n, c)
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

// Addr names the node in errors.
func (n *Node) Addr() string { return n.addr }

// Failing reports whether the server has stopped answering.
func (n *Node) Failing() bool { return n.link != nil && n.link.failing.Load() }

// Submit starts op, whose Sink gets the answer. It blocks only if it is given a caller.
func (n *Node) Submit(op *Op, caller Caller) {
	if op.Kind == Release && op.Trace != nil {
		if op.Trace.end() {
			// Only once the release is queued: a late grant, taken for a stray, must not be released ahead of it.
			defer n.inbox.removeAfter(op.Keep, op.Value)
		}
		if op.Trace.blank() {
			op.answer(Answer{Verdict: quorum.No})
			return
		}
	}
	op.hash = maphash.String(keySeed, op.Key)
	n.send(op, caller)
}

func (n *Node) send(op *Op, caller Caller) {
	switch {
	case op.Server != nil:
		op.Server.link.submit(op, caller)
	case n.cluster != nil:
		n.cluster.submit(op, caller)
	default:
		n.link.submit(op, caller)
	}
}

// Forget ends an owner's dealings with this node, and leaves its key alone. MinHold keeps that for keep.
func (n *Node) Forget(trace *Trace, owner protocol.Value, keep time.Duration) {
	if trace.end() {
		n.inbox.removeAfter(keep, owner)
	}
}

// Server is a node's only server, or one master of a cluster.
type Server struct {
	link *link
	// Key is a key that the server has, whether or not it exists.
	Key string
}

// Addr names the server in errors.
func (s *Server) Addr() string { return s.link.addr }

// Servers returns the node's servers.
func (n *Node) Servers(ctx context.Context, timeout time.Duration) ([]*Server, error) {
	if n.cluster != nil {
		return n.cluster.masters(ctx, timeout)
	}
	return []*Server{n.Server()}, nil
}

// Server returns the server of a node that is no cluster.
func (n *Node) Server() *Server { return &Server{link: n.link, Key: n.keys.Marker()} }

func (n *Node) links() []*link {
	if n.cluster != nil {
		return n.cluster.allLinks()
	}
	return []*link{n.link}
}

// Close gives what is pending until deadline to finish, and stops all background work. Operations submitted later
// still run, once.
func (n *Node) Close(deadline time.Time) {
	n.closing.Do(func() {
		n.closed.Store(true)
		n.cancel()
		n.flushRetries()
		for _, l := range n.links() {
			l.drain(deadline)
		}
		n.inbox.wait(deadline)
	})
}

// fail answers ops that got no reply from the server at addr.
func (n *Node) fail(addr string, err error, ops ...*Op) {
	if len(ops) == 0 {
		return
	}
	a := unknown(addr, err)
	for _, op := range ops {
		n.retryRelease(op, a, false)
		op.answer(a)
	}
}

func unknown(addr string, err error) Answer {
	return Answer{Verdict: quorum.Unknown, Fault: &Fault{Addr: addr, Err: Presentable(err)}}
}

func (n *Node) notify(addr string, err error) {
	if n.cfg.OnFault != nil {
		n.cfg.OnFault(addr, err)
	}
}

// await waits for done, or until deadline.
func await(done <-chan struct{}, deadline time.Time) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}
