package dedicated

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
)

// cluster is the node of a client in cluster mode. Its own Dial and Listen go to another server each time.
type cluster struct {
	server
	client     Client
	calls      atomic.Uint32
	redirected atomic.Pointer[string] // the key of the last command that a server redirected
}

func newCluster(client Client) *cluster {
	c := &cluster{client: client}
	c.server = server{addr: strings.Join(addrsOf(client), ","), find: c.next}
	return c
}

func (c *cluster) Seeds() []string { return addrsOf(c.client) }

func (c *cluster) FixedSlots(context.Context) ([]driver.SlotRange, error) { return nil, nil }

func (c *cluster) Server(addr string) driver.Node {
	find := func(ctx context.Context) (Client, error) { return c.clientOf(ctx, addr) }
	return &server{addr: addr, find: find, onReplies: c.noteRedirection}
}

func (c *cluster) next(context.Context) (Client, error) {
	nodes := c.client.Nodes()
	if len(nodes) == 0 {
		return nil, errors.New("the client knows no server of the cluster")
	}
	addrs := slices.Sorted(maps.Keys(nodes))
	return nodes[addrs[c.calls.Add(1)%uint32(len(addrs))]], nil
}

// clientOf returns the client of one server. A cluster client cannot be told of a new server, or asked to look for one:
// it only learns from a redirection. So this provokes the redirections that would name it.
func (c *cluster) clientOf(ctx context.Context, addr string) (Client, error) {
	node := c.client.Nodes()[addr]
	if key := c.redirected.Load(); key != nil {
		// A master that only imports a slot is forgotten again at the client's next refresh, which may come at once.
		const tries = 5
		for try := 0; node == nil && try < tries; try++ {
			node = c.discover(ctx, addr, []string{*key})
		}
	}
	if node == nil {
		node = c.discover(ctx, addr, c.keyInEachRange(ctx))
	}
	if node == nil {
		return nil, fmt.Errorf("the client does not know the cluster's server %s yet", addr)
	}
	return node, nil
}

// discover sends a command for each key, and returns the client of addr as soon as there is one, or else nil.
func (c *cluster) discover(ctx context.Context, addr string, keys []string) Client {
	ctx, done := context.WithCancel(ctx)
	defer done()
	go func() {
		defer done()
		var touches sync.WaitGroup
		for _, key := range keys {
			touches.Go(func() { c.client.Touch(ctx, key) })
		}
		touches.Wait()
	}()
	const poll = time.Millisecond
	for {
		last := ctx.Err() != nil
		if node := c.client.Nodes()[addr]; node != nil || last {
			return node
		}
		time.Sleep(poll)
	}
}

func (c *cluster) noteRedirection(commands []driver.Command, replies []driver.Reply) {
	for i, command := range commands {
		reply := &replies[i]
		if reply.Kind != driver.Failure || !strings.HasPrefix(reply.Text, "ASK ") && !strings.HasPrefix(reply.Text, "MOVED ") {
			continue
		}
		position := 1
		if strings.HasPrefix(command[0], "eval") {
			position = 3 // after the script and the number of keys
		}
		if position < len(command) {
			key := command[position]
			c.redirected.Store(&key)
		}
	}
}

// keyInEachRange returns a key in each range of the cluster's current slot map, or none if it cannot be read.
func (c *cluster) keyInEachRange(ctx context.Context) []string {
	conn, err := c.Dial(ctx)
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	replies := make([]driver.Reply, 1)
	if conn.Do([]driver.Command{{"cluster", "slots"}}, replies) != nil {
		return nil
	}

	wanted := map[int]bool{}
	for _, slots := range replies[0].Items {
		wanted[int(slots.Item(0).Int)] = true
	}
	var keys []string
	// The numbers up to this one cover every slot.
	const enough = 110_000
	for n := 0; n < enough && len(wanted) > 0; n++ {
		key := "__quorlock__:{" + strconv.Itoa(n) + "}"
		if slot := c.client.Slot(key); wanted[slot] {
			delete(wanted, slot)
			keys = append(keys, key)
		}
	}
	return keys
}
