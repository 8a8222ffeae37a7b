package node

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// hearing is whether the server sees this Node's subscription.
type hearing int8

const (
	_ hearing = iota - 1 // it cannot tell
	unheard
	heard
)

// Pauses before subscribing again.
const (
	resubscribeAfter = time.Second
	forbiddenFor     = time.Minute
)

// inbox is the subscription on which a node announces grants. It opens when an owner first has to wait.
type inbox struct {
	mu      sync.Mutex
	waiters map[Value]Listener // by owner, from before it queues until it is forgotten
	stop    context.CancelFunc // nil while there is no subscription
	done    chan struct{}
	live    bool
	calm    time.Time // no new subscription before this
}

func (in *inbox) add(op *Op) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.waiters == nil {
		in.waiters = map[Value]Listener{}
	}
	if !op.Seat.is(seatLeft) {
		in.waiters[op.Value.owner()] = op.Waiter
	}
}

func (in *inbox) remove(owner Value) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.waiters, owner.owner())
}

// listen subscribes if there is no subscription, and drops one that the server does not see, as after a failover.
func (n *Node) listen(h hearing, timeout time.Duration) {
	in := &n.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if h == heard || n.closed.Load() || time.Now().Before(in.calm) {
		return
	}
	if in.stop != nil {
		if h == unheard && in.live {
			in.stop()
		}
		return
	}
	ctx, stop := context.WithCancel(n.ctx)
	done := make(chan struct{})
	in.stop, in.done = stop, done
	go func() {
		defer close(done)
		defer stop()
		err := n.link.server.Listen(ctx, timeout, n.channel,
			func() { in.changed(true, nil) },
			func(message string) { n.receive(message, timeout) })
		in.changed(false, err)
	}()
}

// changed wakes the waiters when the subscription starts or ends, as they may have missed a message.
func (in *inbox) changed(live bool, err error) {
	in.mu.Lock()
	wake := live || in.live
	switch {
	case live || !in.live && !Incurable(err):
		in.calm = time.Now().Add(resubscribeAfter)
	case !in.live:
		in.calm = time.Now().Add(forbiddenFor)
	}
	if in.live = live; !live {
		in.stop = nil
	}
	waiters := slices.Collect(maps.Values(in.waiters))
	in.mu.Unlock()
	if wake {
		for _, w := range waiters {
			w.Wake()
		}
	}
}

// receive handles a grant: "<token><marker>\n<key>".
func (n *Node) receive(message string, timeout time.Duration) {
	head, key, _ := strings.Cut(message, "\n")
	if !Value(head).Ours() {
		return
	}
	token, report := Value(head).Token(), head[TokenLen:]
	n.inbox.mu.Lock()
	waiter := n.inbox.waiters[token.owner()]
	n.inbox.mu.Unlock()

	switch {
	case waiter == nil:
		// The owner has left for good, so nobody can count this grant.
		n.Submit(&Op{scripted: true, Request: &Request{
			Kind: Release, Key: key, Side: n.keysOf(key).Queue, Value: token, TTL: timeout, Sent: time.Now(), Timeout: timeout,
		}}, false)
	case n.cfg.Acks != 0 && n.route(key).acks.possible():
		waiter.Wake()
	case n.markerKey == "":
		waiter.Granted(n.cfg.Index, token, nil)
	case report == "":
		waiter.Wake()
	default:
		if marker, err := n.readMarker(report); err == nil {
			waiter.Granted(n.cfg.Index, token, marker)
		}
	}
}

func (in *inbox) wait(deadline time.Time) {
	in.mu.Lock()
	done := in.done
	in.mu.Unlock()
	if done != nil {
		await(done, deadline)
	}
}
