package node

import (
	"context"
	"errors"
	"maps"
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
			return c.linkTo(master)
		}
	}
	return c.node.link
}

// discover passes each op of b to its master. It runs on a worker, as the first look-up loads the slot map.
func (c *cluster) discover(b *batch) {
	var err error
	for i := range b.results {
		r := &b.results[i]
		var master *redis.Client
		if err == nil {
			master, err = c.client.MasterForKey(b.ctx, r.op.Key)
		}
		if r.err = err; err == nil {
			c.ready.Store(true)
			r.Answer, r.forward = b.link.unknown(errSkipped), func() *link { return c.linkTo(master) }
		}
	}
	b.link.setFault(err)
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
	addr, moved := redis.IsMovedError(err)
	if !moved {
		addr, op.asking = redis.IsAskError(err)
	} else {
		op.asking = false
	}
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
	if !op.asking {
		// Commands sent through a master's own client never make go-redis look for a new one.
		c.client.ReloadState(context.Background())
	}
	if addr == "" {
		return nil
	}
	op.scripted = true
	return func() *link { return c.linkAt(addr, master) }
}

// linkAt returns a link to addr, with the settings of like if it needs a new client.
func (c *cluster) linkAt(addr string, like *redis.Client) *link {
	c.mu.Lock()
	for master, l := range c.masters {
		if master.Options().Addr == addr {
			c.mu.Unlock()
			return l
		}
	}
	o := like.Options()
	guest := redis.NewClient(&redis.Options{
		Addr: addr, Dialer: o.Dialer, OnConnect: o.OnConnect, TLSConfig: o.TLSConfig, Protocol: o.Protocol,
		Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
		CredentialsProviderContext: o.CredentialsProviderContext, StreamingCredentialsProvider: o.StreamingCredentialsProvider,
	})
	l := newLink(c.node, &clientTransport{client: guest, addr: addr})
	c.guests[addr], c.masters[guest] = guest, l
	c.mu.Unlock()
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
