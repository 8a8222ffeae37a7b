package node

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/quorlock/quorlock/driver"
)

const (
	// reloadGap is the least time between two loads of the slot map.
	reloadGap = 100 * time.Millisecond
	// reloadTimeout bounds a load that no op is waiting for.
	reloadTimeout = 3 * time.Second
	// askNextAfter is how long a server has to send its slot map before the next one is asked too.
	askNextAfter = 100 * time.Millisecond
)

var slotsCommand = driver.Command{"cluster", "slots"}

// awaitMap holds op back until the first slot map has come.
func (c *cluster) awaitMap(op *Op) {
	c.mu.Lock()
	waits := c.slots.Load() == nil
	if waits {
		c.waiting = append(c.waiting, op)
	}
	c.mu.Unlock()
	if waits {
		c.refresh()
	} else {
		c.submit(op, nil)
	}
}

// refresh has the slot map loaded soon, in the background.
func (c *cluster) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.again = true
	if !c.loading && (len(c.waiting) > 0 || !c.node.closed.Load()) {
		c.loading = true
		go c.reload()
	}
}

func (c *cluster) reload() {
	for {
		c.mu.Lock()
		waiting := len(c.waiting) > 0
		if !waiting && (!c.again || c.node.closed.Load()) {
			c.loading = false
			c.mu.Unlock()
			return
		}
		ctx, timeout := c.node.ctx, reloadTimeout
		if waiting {
			ctx, timeout = context.Background(), handshakeTrips*c.waiting[0].Timeouts.Usual
		}
		c.again = false
		c.mu.Unlock()

		_, err := c.load(ctx, timeout)
		c.sendWaiting(err)
		select {
		case <-time.After(reloadGap):
		case <-c.node.ctx.Done():
		}
	}
}

// sendWaiting sends the ops that were waiting for the first map, or fails them with err.
func (c *cluster) sendWaiting(err error) {
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	if c.slots.Load() == nil {
		c.node.fail(c.node.addr, err, waiting...)
		return
	}
	for _, op := range waiting {
		c.submit(op, nil)
	}
}

// load fetches the slot map, and makes it the current one.
func (c *cluster) load(ctx context.Context, timeout time.Duration) (slotMap, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ranges, err := c.driver.FixedSlots(ctx)
	c.fixed.Store(ranges != nil || err != nil)
	if ranges == nil && err == nil {
		ranges, err = c.askServers(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = errTimeout
	}
	if err != nil {
		return nil, err
	}
	var slots slotMap
	for _, r := range ranges {
		slots = append(slots, ownedRange{r, c.linkTo(r.Addr)})
	}
	slices.SortFunc(slots, func(a, b ownedRange) int { return a.First - b.First })
	c.slots.Store(&slots)
	return slots, nil
}

// askServers returns the first slot map that any server sends. A frozen one holds it up only briefly.
func (c *cluster) askServers(ctx context.Context) ([]driver.SlotRange, error) {
	type outcome struct {
		ranges []driver.SlotRange
		err    error
	}
	addrs := c.sources()
	outcomes := make(chan outcome, len(addrs))
	err := errNoMaster
	for asked, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if asked < len(addrs) {
			go func(addr string) {
				reply, err := askOnce(ctx, c.driver.Server(addr), slotsCommand)
				outcomes <- outcome{parseSlots(reply, addr), err}
			}(addrs[asked])
			asked++
			next = time.After(askNextAfter)
		}
		select {
		case o := <-outcomes:
			if len(o.ranges) > 0 {
				return o.ranges, nil
			}
			if failed++; o.err != nil {
				err = o.err
			}
		case <-next:
		}
	}
	return nil, err
}

// sources returns the addresses at which to ask for the slot map, the working masters first.
func (c *cluster) sources() []string {
	var working, rest []string
	if slots := c.slots.Load(); slots != nil {
		for _, r := range *slots {
			if r.link.failing.Load() {
				rest = append(rest, r.Addr)
			} else {
				working = append(working, r.Addr)
			}
		}
	}
	rand.Shuffle(len(working), func(i, j int) { working[i], working[j] = working[j], working[i] })
	var addrs []string
	for _, addr := range slices.Concat(working, c.driver.Seeds(), rest) {
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// parseSlots reads the reply to CLUSTER SLOTS from the server at reached.
func parseSlots(reply driver.Reply, reached string) (ranges []driver.SlotRange) {
	for _, r := range reply.Items {
		master := r.Item(2)
		addr := onHostOf(reached, master.Item(0).Text+":"+strconv.FormatInt(master.Item(1).Int, 10))
		ranges = append(ranges, driver.SlotRange{First: int(r.Item(0).Int), Last: int(r.Item(1).Int), Addr: addr})
	}
	slices.SortFunc(ranges, func(a, b driver.SlotRange) int { return a.First - b.First })
	return ranges
}
