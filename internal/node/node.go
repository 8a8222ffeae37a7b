// Package node is the only path to Redis. A Node batches the operations of all callers into pipelines, keeps their
// order on each key, answers each within its timeout, repeats unconfirmed releases and delivers grant messages.
package node

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// AutoAcks is the Config.Acks that asks for one acknowledgement where the master has replicas.
const AutoAcks = -1

var keySeed = maphash.MakeSeed()

// Config is how a Node is used.
type Config struct {
	Prefix string
	Index  int // among the Locker's nodes
	Acks   int // replica acknowledgements that a yes needs
	// OnMarker makes this a quorum node. It sees each marker before any vote that carries it.
	OnMarker func(index int, m *Marker)
	// OnFault hears when a server stops answering, and with a nil error when it answers again. It must not block.
	OnFault func(addr string, err error)
}

// Node is one server, or one cluster.
type Node struct {
	Keyspace
	cfg       Config
	channel   string
	markerKey string
	link      *link    // to the server; on a cluster, the one that finds the masters
	cluster   *cluster // nil off a cluster
	inbox     inbox
	retries   retries
	hot       hotKeys

	closed  atomic.Bool
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	closing sync.Once
}

// New returns a Node for client. It does no I/O.
func New(client redis.UniversalClient, cfg Config) (*Node, error) {
	if v := reflect.ValueOf(client); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the client is nil")
	}
	addr := fmt.Sprintf("node %d", cfg.Index+1)
	switch c := client.(type) {
	case *redis.Ring, *redis.MultiDBClient:
		return nil, fmt.Errorf("a %T moves keys between servers, which would admit a second holder", client)
	case *redis.ClusterClient:
		return newCluster(c, cfg)
	case sharded:
		return nil, fmt.Errorf("a %T hides a ClusterClient or a Ring: pass the ClusterClient itself", client)
	case *redis.Client:
		if err := checkAddrs(c.Options().Addr); err != nil {
			return nil, err
		}
		if addr = c.Options().Addr; addr == "FailoverClient" {
			addr = fmt.Sprintf("Sentinel master %d", cfg.Index+1)
		}
	}
	return Over(&clientTransport{client: client, addr: addr}, cfg), nil
}

// sharded matches a type that embeds a ClusterClient or a Ring.
type sharded interface {
	ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
}

// checkAddrs refuses a URL given as an address, since errors name addresses and a URL may hold a password.
func checkAddrs(addrs ...string) error {
	for _, addr := range addrs {
		if strings.Contains(addr, "://") {
			return errors.New("the client's address is a URL: use redis.ParseURL")
		}
	}
	return nil
}

// Over returns a Node that uses t.
func Over(t Transport, cfg Config) *Node {
	n := &Node{Keyspace: Keyspace{Prefix: cfg.Prefix}, cfg: cfg}
	n.channel = n.newChannel()
	if cfg.OnMarker != nil {
		n.markerKey = n.marker()
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.link = newLink(n, t)
	return n
}

// Addr names the node in errors.
func (n *Node) Addr() string { return n.link.server.Addr() }

// Failing reports whether the last batch got no answer.
func (n *Node) Failing() bool { return n.cluster == nil && n.link.failing.Load() }

// Submit starts op. It does not block, unless inline allows it to make the round trip itself, which spares a lone
// caller two goroutine switches and takes no longer than about the op's timeout.
func (n *Node) Submit(op *Op, inline bool) {
	if op.Kind == Release && op.Seat != nil {
		if op.Seat.leave() {
			// Only once the release is queued: a late grant, taken for a stray, must not be released ahead of it.
			defer n.inbox.remove(op.Value)
		}
		if !op.Seat.written() {
			op.answer(&Answer{Verdict: No})
			return
		}
	}
	op.hash = maphash.String(keySeed, op.Key)
	n.route(op.Key).submit(op, inline)
}

// Forget ends an owner's dealings with this node, and leaves its key alone.
func (n *Node) Forget(seat *Seat, owner Value) {
	if seat.leave() {
		n.inbox.remove(owner)
	}
}

func (n *Node) route(key string) *link {
	if n.cluster != nil {
		return n.cluster.route(key)
	}
	return n.link
}

func (n *Node) links() []*link {
	if n.cluster != nil {
		return append([]*link{n.link}, n.cluster.all()...)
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
		if n.cluster != nil {
			n.cluster.close()
		}
	})
}

func (op *Op) answer(a *Answer) {
	if op.Sink != nil {
		op.Sink.Answer(int(op.Index), a)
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
