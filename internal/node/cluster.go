package node

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
)

// cluster gives each master a link of its own, so that a frozen one stalls no other and WAIT follows the writes on
// their connection. That leaves the slot map and redirections to be handled here.
type cluster struct {
	node   *Node
	driver driver.Cluster
	slots  atomic.Pointer[slotMap] // nil until it is first loaded
	fixed  atomic.Bool             // the map comes from the client

	mu      sync.Mutex
	links   map[string]*link           // by address
	markers map[string]protocol.Marker // the last seen, by key: a replica that takes over has its master's
	waiting []*Op                      // for the first slot map
	loading bool
	again   bool // the map is to be loaded once more
}

// slotMap is the masters' ranges, in order.
type slotMap []ownedRange

type ownedRange struct {
	driver.SlotRange
	link *link
}

func (m slotMap) owner(slot int) *link {
	i, _ := slices.BinarySearchFunc(m, slot, func(r ownedRange, slot int) int { return r.Last - slot })
	if i < len(m) && m[i].First <= slot {
		return m[i].link
	}
	return nil
}

var errNoMaster = errors.New("CLUSTERDOWN no master has the slot")

func newCluster(n *Node, d driver.Cluster) *cluster {
	return &cluster{node: n, driver: d, links: map[string]*link{}, markers: map[string]protocol.Marker{}}
}

func (c *cluster) submit(op *Op, caller Caller) {
	slots := c.slots.Load()
	if slots == nil {
		c.awaitMap(op)
		return
	}
	l := slots.owner(protocol.Slot(op.Key))
	if l == nil || l.failing.Load() {
		c.refresh()
	}
	if l == nil {
		c.node.fail(c.node.addr, errNoMaster, op)
		return
	}
	l.submit(op, caller)
}

func (c *cluster) linkTo(addr string) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.links[addr] == nil {
		c.links[addr] = newLink(c.node, c.driver.Server(addr), addr)
	}
	return c.links[addr]
}

func (c *cluster) allLinks() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}

// masters returns each master of a slot map that is loaded afresh.
func (c *cluster) masters(ctx context.Context, timeout time.Duration) ([]*Server, error) {
	slots, err := c.load(ctx, timeout)
	if err != nil {
		return nil, Presentable(err)
	}
	var servers []*Server
	served := 0
	for _, r := range slots {
		served += r.Last - r.First + 1
		if !slices.ContainsFunc(servers, func(s *Server) bool { return s.link == r.link }) {
			servers = append(servers, &Server{link: r.link, Key: c.node.keys.MarkerIn(r.First)})
		}
	}
	if served < protocol.Slots {
		err = errors.New(strconv.Itoa(protocol.Slots-served) + " slots are without a master")
	}
	return servers, err
}

// markerKeys returns where a master with the given ranges can keep its marker: in its lowest slot, or in the next while
// that one moves.
func (c *cluster) markerKeys(ranges []driver.SlotRange) (keys []string) {
	for _, r := range ranges {
		for slot := r.First; slot <= r.Last && len(keys) < 3; slot++ {
			keys = append(keys, c.node.keys.MarkerIn(slot))
		}
	}
	return keys
}

// markersIn returns the known markers whose slots are in ranges, by key.
func (c *cluster) markersIn(ranges []driver.SlotRange) map[string]protocol.Marker {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := map[string]protocol.Marker{}
	for key, m := range c.markers {
		slot := protocol.Slot(key)
		if key != "" && slices.ContainsFunc(ranges, func(r driver.SlotRange) bool { return r.First <= slot && slot <= r.Last }) {
			found[key] = m
		}
	}
	return found
}

func (c *cluster) forgetMarker(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.markers, key)
}

func (c *cluster) knownMarker(key string) *protocol.Marker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m, ok := c.markers[key]; ok && key != "" {
		return &m
	}
	return nil
}

func (c *cluster) rememberMarker(key string, m protocol.Marker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.markers[key] = m
}

// redirect returns where op should go after err, or nil.
func (c *cluster) redirect(from *link, op *Op, err error) *link {
	op.asking = false
	code, rest := refusalCode(err)
	_, addr, _ := strings.Cut(rest, " ")
	switch {
	case op.Server != nil:
	case code == "ASK" && !op.bare:
		// Redis 6.2 says ASK if only the queue is missing. The lock key may still be here, and look free over there.
		op.bare, op.scripted = true, true
		return from
	case code == "ASK":
		op.asking = true
		return c.linkTo(onHostOf(from.addr, addr))
	case code == "MOVED":
		c.refresh()
		op.scripted = true
		return c.linkTo(onHostOf(from.addr, addr))
	case demoted(err) || refusedWith(err, "non local key"):
		// A script gets no redirection: on a demoted master, or in a migrating slot, where a key that it has just deleted
		// belongs to the next master. Another master knows where the slot is now.
		from.redial(time.Now().Add(1))
		op.repeated = true
		return c.bystander(from)
	case code == "CLUSTERDOWN":
		c.refresh()
	}
	return nil
}

// bystander returns a working master other than l's, or nil.
func (c *cluster) bystander(l *link) *link {
	for _, r := range *c.slots.Load() {
		// The servers of a hand-made slot map do not redirect: they would grant a lock that is not theirs.
		if r.link != l && !r.link.failing.Load() && !c.fixed.Load() {
			return r.link
		}
	}
	return nil
}

// onHostOf completes an address without a host, by which a server means the host on which it was reached.
func onHostOf(reached, addr string) string {
	at := strings.LastIndexByte(addr, ':')
	host := strings.Trim(addr[:max(at, 0)], "[]")
	if host == "" || host == "?" {
		host, _, _ = net.SplitHostPort(reached)
	}
	return net.JoinHostPort(host, addr[at+1:])
}
