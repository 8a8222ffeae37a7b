package node

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	// Pauses before subscribing again.
	resubscribeAfter = time.Second
	forbiddenFor     = time.Minute

	// echoEvery is how often a subscription in use is checked.
	echoEvery = time.Second
	// latestMessage is far longer than a subscription lasts whose messages are held up.
	latestMessage = time.Minute
)

// inbox is the subscription on which a node announces grants. It opens when an owner first has to wait, and closes when
// none has for a while.
type inbox struct {
	node   *Node
	server driver.Node

	mu      sync.Mutex
	waiters map[protocol.Value]Listener // by owner, from before it queues until it is forgotten
	current *subscription               // or nil
	calm    time.Time                   // no new subscription before this
	used    time.Time                   // when an owner last had to wait
	lastOp  *Request                    // of that owner
}

// subscription is one connection of an inbox.
type subscription struct {
	stop   context.CancelFunc
	done   chan struct{}
	live   atomic.Bool
	heard  atomic.Bool // a message has come since the last echo was sent
	echoed atomic.Bool // the server has confirmed that echo
}

func (in *inbox) add(op *Op) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.waiters == nil {
		in.waiters = map[protocol.Value]Listener{}
	}
	if !op.Trace.is(traceEnded) {
		in.waiters[op.Value.Owner()] = op.Waiter
	}
}

// removeAfter forgets an owner whose key MinHold keeps for so long. Until then, a late grant must not be taken for a stray:
// its release would free that key.
func (in *inbox) removeAfter(keep time.Duration, owner protocol.Value) {
	if keep <= 0 {
		in.remove(owner)
		return
	}
	time.AfterFunc(min(keep, latestMessage), func() { in.remove(owner) })
}

func (in *inbox) remove(owner protocol.Value) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.waiters, owner.Owner())
}

// listen subscribes for op's owner if there is no subscription, and drops one that the server does not see, as after a
// failover.
func (in *inbox) listen(op *Op, seen protocol.Listening) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.used = time.Now()
	in.lastOp = &Request{Key: op.Key, Timeouts: op.Timeouts}
	switch sub := in.current; {
	case in.node.closed.Load() || in.used.Before(in.calm):
	case sub == nil:
		in.subscribe()
	case seen == protocol.NotListening && sub.live.Load():
		sub.stop()
	}
}

func (in *inbox) subscribe() {
	ctx, stop := context.WithCancel(in.node.ctx)
	sub := &subscription{stop: stop, done: make(chan struct{})}
	in.current = sub
	var watcher sync.WaitGroup
	watcher.Go(func() { in.watch(ctx, sub) })
	go func() {
		defer close(sub.done)
		err := in.server.Listen(ctx, in.node.channel, func() { in.started(sub) }, func(text string) {
			sub.heard.Store(true)
			in.receive(text)
		})
		stop()
		watcher.Wait()
		in.ended(sub, err)
	}()
}

// watch ends a subscription that is not confirmed, is not needed, or has gone deaf. Only a message shows that the
// connection is alive and leads to the master, so it has the master publish one.
func (in *inbox) watch(ctx context.Context, sub *subscription) {
	defer sub.stop()
	began := time.Now()
	ticker := time.NewTicker(echoEvery)
	defer ticker.Stop()
	for overdue := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		unused, last := in.unusedFor()
		deaf := sub.echoed.Load() && !sub.heard.Load()
		switch {
		case unused >= idleAfter, deaf && overdue, !sub.live.Load() && time.Since(began) >= handshakeTrips*last.Timeouts.Longest:
			return
		case !deaf && sub.live.Load() && unused <= echoEvery:
			in.echo(sub, last)
		}
		overdue = deaf
	}
}

// unusedFor returns for how long no owner has waited, and the request of the last one that had to.
func (in *inbox) unusedFor() (time.Duration, *Request) {
	for _, w := range in.listeners() {
		if w.Waiting() {
			in.mu.Lock()
			in.used = time.Now()
			in.mu.Unlock()
			break
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return time.Since(in.used), in.lastOp
}

func (in *inbox) echo(sub *subscription, like *Request) {
	sub.echoed.Store(false)
	sub.heard.Store(false)
	in.node.Submit(&Op{Request: &Request{
		Kind: Raw, Key: like.Key, Command: driver.Command{"publish", in.node.channel, ""},
		Sent: time.Now(), Timeouts: like.Timeouts, Sink: sub,
	}}, nil)
}

// Answer implements Sink, for an echo.
func (sub *subscription) Answer(_ int, a Answer) { sub.echoed.Store(a.Verdict == quorum.Yes) }

func (in *inbox) listeners() []Listener {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Collect(maps.Values(in.waiters))
}

// started and ended wake the waiters, who may have missed a message.
func (in *inbox) started(sub *subscription) {
	in.mu.Lock()
	in.calm = time.Now().Add(resubscribeAfter)
	sub.live.Store(true)
	in.mu.Unlock()
	in.wakeAll()
}

func (in *inbox) ended(sub *subscription, err error) {
	in.mu.Lock()
	in.current = nil
	switch {
	case sub.live.Load():
	case Incurable(err):
		in.calm = time.Now().Add(forbiddenFor)
	default:
		in.calm = time.Now().Add(resubscribeAfter)
	}
	in.mu.Unlock()
	if sub.live.Load() {
		in.wakeAll()
	}
}

func (in *inbox) wakeAll() {
	for _, w := range in.listeners() {
		w.Wake("")
	}
}

func (in *inbox) receive(text string) {
	m, ok := protocol.ParseMessage(text)
	if !ok {
		return
	}
	in.mu.Lock()
	waiter, last := in.waiters[m.Token.Owner()], in.lastOp
	in.mu.Unlock()

	switch {
	case m.Ring && waiter != nil:
		waiter.Wake(m.Key)
	case m.Ring:
	case waiter == nil:
		// The owner has left for good, so nobody can count this grant.
		in.node.Submit(&Op{scripted: true, Request: &Request{
			Kind: Release, Key: m.Key, Value: m.Token, Life: last.Timeouts.Usual, Sent: time.Now(), Timeouts: last.Timeouts,
		}}, nil)
	default:
		in.grant(waiter, m)
	}
}

func (in *inbox) grant(waiter Listener, m protocol.Message) {
	if l := in.node.link; l != nil {
		if state := l.stateInMessage(m.Proof); state != nil {
			waiter.Granted(in.node.cfg.Index, m.Token, state)
			return
		}
	}
	waiter.Wake("")
}

func (in *inbox) wait(deadline time.Time) {
	in.mu.Lock()
	sub := in.current
	in.mu.Unlock()
	if sub != nil {
		await(sub.done, deadline)
	}
}
