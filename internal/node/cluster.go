package node

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// cluster gives each master a link of its own, so that a frozen one stalls no other and WAIT follows the writes on
// their connection. That leaves redirections to be followed here.
type cluster struct {
	node   *Node
	client *redis.ClusterClient
	ready  atomic.Bool // the client has a slot map, so that finding a master does no I/O

	mu      sync.RWMutex
	masters map[*redis.Client]*link
	guests  map[string]*redis.Client // our own clients, for redirections to servers that the slot map lacks
}

func newCluster(client *redis.ClusterClient, cfg Config) (*Node, error) {
	addrs := client.Options().Addrs
	if err := checkAddrs(addrs...); err != nil {
		return nil, err
	}
	if cfg.OnMarker != nil {
		return nil, errors.New("a ClusterClient is not an independent master: use the single backend")
	}
	n := Over(&clientTransport{client: client, addr: strings.Join(addrs, ",")}, cfg)
	if n.Cluster = true; !n.colocates() {
		return nil, errors.New("on a cluster, a { in the prefix must start a whole hash tag")
	}
	n.cluster = &cluster{node: n, client: client, masters: map[*redis.Client]*link{}, guests: map[string]*redis.Client{}}
	return n, nil
}

func (c *cluster) route(key string) *link {
	if c.ready.Load() {
		if master, err := c.client.MasterForKey(context.Background(), key); err == nil {
			if l := c.linkTo(master); !l.failing.Load() {
				return l
			}
		}
	}
	return c.node.link
}

// discover passes each op of b to its master. It runs on a worker, as the first look-up loads the slot map.
func (c *cluster) discover(b *batch) {
	var err error
	for i := range b.results {
		r := &b.results[i]
		var next *link
		if err == nil || c.ready.Load() { // one failed load of the map is enough for a batch
			next, err = c.find(b.ctx, r.op.Key)
		}
		if r.err = err; err == nil {
			r.Answer, r.forward = b.link.unknown(errSkipped), func() *link { return next }
		}
	}
	b.link.setFault(err)
}

// find returns the link to key's master or, if that is out of order, to one that knows who has the slot now.
func (c *cluster) find(ctx context.Context, key string) (l *link, err error) {
	master, err := c.client.MasterForKey(ctx, key)
	if err == nil {
		c.ready.Store(true)
		if l = c.linkTo(master); !l.failing.Load() {
			return l, nil
		}
	}
	if other := c.bystander(l); other != nil {
		return other, nil
	}
	return l, err
}

// bystander returns a working master other than l's, or nil. Its MOVED tells of a failover at once, whereas the client's
// own search can hang on a frozen server for its whole read timeout.
func (c *cluster) bystander(l *link) *link {
	// The servers of a hand-made slot map do not redirect: they would grant a lock that is not theirs.
	if !c.ready.Load() || c.client.Options().ClusterSlots != nil {
		return nil
	}
	for slot := 0; slot < slots; slot += slots / 64 {
		if master, err := c.client.MasterForKey(context.Background(), slotTags()[slot]); err == nil {
			if other := c.linkTo(master); other != l && !other.failing.Load() {
				return other
			}
		}
	}
	return nil
}

func (c *cluster) linkTo(master *redis.Client) *link {
	c.mu.RLock()
	l := c.masters[master]
	c.mu.RUnlock()
	if l != nil {
		return l
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.masters[master] == nil {
		c.masters[master] = newLink(c.node, &clientTransport{client: master, addr: master.Options().Addr})
	}
	return c.masters[master]
}

// redirect returns where op should go after err, or nil.
func (c *cluster) redirect(from *link, op *Op, err error) func() *link {
	op.asking = false
	if from == c.node.link {
		return nil
	}
	master := from.server.(*clientTransport).client.(*redis.Client)
	if errors.Is(err, redis.ErrClosed) {
		// The client has dropped a server that left the cluster.
		c.mu.Lock()
		delete(c.masters, master)
		c.mu.Unlock()
		return func() *link { return c.route(op.Key) }
	}
	addr, ask := redis.IsAskError(err)
	if ask && !op.alone {
		// Redis 6.2 says ASK if only the queue is missing. The lock key may still be here, and look free over there.
		op.alone, op.scripted = true, true
		return func() *link { return from }
	}
	if op.asking = ask; !ask {
		// Commands sent through a master's own client never make go-redis look for a new one.
		c.client.ReloadState(context.Background())
		addr, _ = redis.IsMovedError(err)
	}
	if addr != "" {
		op.scripted = true
		return func() *link { return c.linkAt(addr, master) }
	}
	// A script gets no redirection: on a demoted master, which runs those of a ReadOnly client, or in a migrating slot,
	// where a key that it has just deleted belongs to the next master.
	if misplaced(err) {
		if other := c.bystander(from); other != nil {
			op.repeated = true
			return func() *link { return other }
		}
	}
	return nil
}

// linkAt returns a link to addr, with the settings of like if it needs a new client.
func (c *cluster) linkAt(addr string, like *redis.Client) *link {
	o := like.Options()
	if strings.LastIndexByte(addr, ':') == 0 {
		// A server that does not know its endpoint means the host on which it was reached.
		host, _, _ := net.SplitHostPort(o.Addr)
		addr = net.JoinHostPort(host, addr[1:])
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for master, l := range c.masters {
		if master.Options().Addr == addr {
			return l
		}
	}
	guest := c.client.Options().NewClient(&redis.Options{
		ClientName: o.ClientName, DisableIdentity: o.DisableIdentity,
		Addr: addr, Dialer: o.Dialer, OnConnect: o.OnConnect, TLSConfig: o.TLSConfig, Protocol: o.Protocol,
		Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
		CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,
	})
	l := newLink(c.node, &clientTransport{client: guest, addr: addr})
	c.guests[addr], c.masters[guest] = guest, l
	return l
}

func (c *cluster) all() []*link {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.masters))
}

func (c *cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, guest := range c.guests {
		delete(c.masters, guest)
		_ = guest.Close()
	}
	clear(c.guests)
}
