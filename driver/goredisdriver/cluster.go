package goredisdriver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/detach"
)

// cluster is the node of a ClusterClient.
type cluster struct {
	client *redis.ClusterClient
	seeds  []string
	find   func(addr string) (*redis.Client, error) // nil if this version of go-redis hides its nodes
	calls  atomic.Uint32                            // spreads Dial and Listen over the servers
}

func newCluster(client *redis.ClusterClient) (driver.Node, error) {
	seeds := slices.Clone(client.Options().Addrs)
	if err := checkAddrs(seeds...); err != nil {
		return nil, err
	}
	return &cluster{client: client, seeds: seeds, find: nodeFinder(client)}, nil
}

func (c *cluster) Addr() string { return cmp.Or(strings.Join(c.seeds, ","), "cluster") }

func (c *cluster) Seeds() []string { return slices.Clone(c.seeds) }

func (c *cluster) Server(addr string) driver.Node { return &member{cluster: c, addr: addr} }

func (c *cluster) FixedSlots(ctx context.Context) ([]driver.SlotRange, error) {
	load := c.client.Options().ClusterSlots
	if load == nil {
		return nil, nil
	}
	slots, err := detach.Call(ctx, func() ([]redis.ClusterSlot, error) { return load(ctx) }, nil)
	if err != nil {
		return nil, translate(err)
	}
	var ranges []driver.SlotRange
	for _, slot := range slots {
		if len(slot.Nodes) > 0 {
			ranges = append(ranges, driver.SlotRange{First: slot.Start, Last: slot.End, Addr: slot.Nodes[0].Addr})
		}
	}
	if len(ranges) == 0 {
		return nil, errors.New("the client's ClusterSlots names no server")
	}
	return ranges, nil
}

// next returns another server at each call, so that one that is down is not tried for ever.
func (c *cluster) next(ctx context.Context) (driver.Node, error) {
	ranges, err := c.FixedSlots(ctx)
	call := int(c.calls.Add(1) - 1)
	switch {
	case err != nil:
		return nil, err
	case ranges != nil:
		return c.Server(ranges[call%len(ranges)].Addr), nil
	case len(c.seeds) == 0:
		return nil, errors.New("the ClusterClient has no addresses")
	}
	return c.Server(c.seeds[call%len(c.seeds)]), nil
}

func (c *cluster) Dial(ctx context.Context) (driver.Conn, error) {
	node, err := c.next(ctx)
	if err != nil {
		return nil, err
	}
	return node.Dial(ctx)
}

func (c *cluster) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	node, err := c.next(ctx)
	if err != nil {
		return err
	}
	return node.Listen(ctx, channel, live, message)
}

// clientOf returns the cluster's own client for addr, which has the hooks from OnNewNode.
func (c *cluster) clientOf(ctx context.Context, addr string) (*redis.Client, error) {
	if c.find != nil {
		return c.find(addr)
	}
	return detach.Call(ctx, func() (*redis.Client, error) {
		var found atomic.Pointer[redis.Client]
		err := c.client.ForEachShard(ctx, func(_ context.Context, shard *redis.Client) error {
			if shard.Options().Addr == addr {
				found.Store(shard)
			}
			return nil
		})
		if err == nil && found.Load() == nil {
			err = fmt.Errorf("the ClusterClient does not know the server %s", addr)
		}
		return found.Load(), err
	}, nil)
}

// member is one server of a cluster. It looks up the server's client for each connection, because the ClusterClient
// closes the clients of servers that it has no use for.
type member struct {
	cluster *cluster
	addr    string
}

func (m *member) Addr() string { return m.addr }

func (m *member) node(ctx context.Context) (driver.Node, error) {
	client, err := m.cluster.clientOf(ctx, m.addr)
	if err != nil {
		return nil, translate(err)
	}
	node := newServer(client)
	if own, ok := node.(*server); ok {
		// Only the user's Close of the whole cluster ends our connections.
		nodeClosed := own.view.closed
		own.view.closed = func() bool { return nodeClosed() && m.clusterClosed() }
	}
	return node, nil
}

func (m *member) clusterClosed() bool {
	if m.cluster.find == nil {
		return false
	}
	_, err := m.cluster.find(m.addr)
	return errors.Is(err, redis.ErrClosed)
}

func (m *member) Dial(ctx context.Context) (driver.Conn, error) {
	node, err := m.node(ctx)
	if err != nil {
		return nil, err
	}
	return node.Dial(ctx)
}

func (m *member) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	node, err := m.node(ctx)
	if err != nil {
		return err
	}
	return node.Listen(ctx, channel, live, message)
}
