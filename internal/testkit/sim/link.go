package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

var errRefused = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

// link is the node.Transport between one process and one server. The world's mutex guards it.
type link struct {
	world   *world
	process *process
	server  *server
	dice    dice
	latency time.Duration // at most, one way, without faults
	cut     time.Time     // until then, packets vanish
	stalled time.Time     // until then, packets wait
	sent    [][][]string  // its pipelines so far
}

func (l *link) Addr() string { return l.server.name }

// unlucky decides whether a fault of probability p strikes now, and counts it.
func (l *link) unlucky(p float64, fault string) bool {
	if !l.world.stormy || !l.dice.chance(p) {
		return false
	}
	l.world.faults[fault]++
	return true
}

// carry takes a packet across, in either direction: never, once or twice.
func (l *link) carry(kind string, weather hazards, arrive func()) {
	if l.process.crashed || time.Now().Before(l.cut) || l.unlucky(weather.lose, kind+" lost") {
		return
	}
	delay := max(time.Until(l.stalled), 0) + l.latency/2 + l.dice.upTo(l.latency/2)
	if l.unlucky(weather.delay, kind+" delayed") {
		delay += l.dice.skewed(2 * ttl)
	}
	l.world.after(delay, arrive)
	if l.unlucky(weather.repeat, kind+" repeated") {
		l.world.after(delay+l.dice.skewed(latest), arrive)
	}
}

// outcome is how a pipeline ends for its sender.
type outcome struct {
	replies []reply
	err     error
}

func (l *link) Exec(ctx context.Context, timeout time.Duration, cmds []redis.Cmder) {
	pipeline := make([][]string, len(cmds))
	for i, cmd := range cmds {
		for _, arg := range cmd.Args() {
			word, ok := arg.(string)
			if !ok {
				word = fmt.Sprint(arg)
			}
			pipeline[i] = append(pipeline[i], word)
		}
	}
	ended := make(chan outcome, 1)
	l.world.do(func() { l.send(pipeline, func(o outcome) { offer(ended, o) }) })

	var o outcome
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case o = <-ended:
	case <-timer.C:
		o.err = os.ErrDeadlineExceeded
	case <-ctx.Done():
		o.err = ctx.Err()
	}
	for i, cmd := range cmds {
		if o.err != nil {
			cmd.SetErr(o.err)
			continue
		}
		switch r := o.replies[i].(type) {
		case nil:
			cmd.SetErr(redis.Nil)
		case error:
			cmd.SetErr(r)
		default:
			cmd.(*redis.Cmd).SetVal(r)
		}
	}
}

// send starts a pipeline on its way. Only the first call of end counts.
func (l *link) send(pipeline [][]string, end func(outcome)) {
	w := l.world
	if l.server.down {
		w.after(l.latency, func() { end(outcome{err: errRefused}) })
		return
	}
	for _, words := range pipeline {
		for _, word := range words {
			if o := owner(word); o != "" && w.owners[o] == nil {
				w.owners[o] = l.process
			}
		}
	}
	l.sent = append(l.sent, pipeline)
	l.carry("pipelines", w.requests, func() { l.serve(pipeline, nil, end) })
}

// serve runs the commands of a pipeline that have no reply yet. Other things can happen between two of them.
func (l *link) serve(pipeline [][]string, replies []reply, end func(outcome)) {
	w, s := l.world, l.server
	answer := func(o outcome) { l.carry("replies", w.replies, func() { end(o) }) }
	if s.down {
		answer(outcome{err: io.EOF})
		return
	}
	words := pipeline[len(replies)]
	replies = append(replies, s.execute(words))
	w.note(exchange{l, words, replies[len(replies)-1]})
	w.audit()
	switch run := s.runs; {
	case l.unlucky(w.resets, "connections reset"):
		answer(outcome{err: io.EOF})
	case len(replies) == len(pipeline):
		answer(outcome{replies: replies})
	default:
		w.after(l.dice.upTo(l.latency/4), func() {
			if s.runs == run {
				l.serve(pipeline, replies, end)
			}
		})
	}
}

// subscription is a Listen, as its server sees it.
type subscription struct {
	link    *link
	inbox   chan func() // runs on the listener's goroutine
	message func(string)
	broken  chan struct{}
	over    bool     // the listener has gone
	unread  []string // published, and not yet received
}

func (sub *subscription) publish(text string) {
	sub.unread = append(sub.unread, text)
	sub.link.carry("messages", sub.link.world.messages, func() {
		sub.unread = slices.DeleteFunc(sub.unread, func(other string) bool { return other == text })
		offer(sub.inbox, func() { sub.message(text) })
	})
}

func (sub *subscription) cut() { offer(sub.broken, struct{}{}) }

func (l *link) Listen(ctx context.Context, timeout time.Duration, channel string, live func(), message func(string)) error {
	w, s := l.world, l.server
	sub := &subscription{link: l, inbox: make(chan func(), 32), message: message, broken: make(chan struct{}, 1)}
	unconfirmed := time.NewTimer(timeout)
	defer unconfirmed.Stop()
	w.do(func() {
		l.carry("subscriptions", hazards{}, func() {
			if !s.down && !sub.over {
				s.channels[channel] = sub
				l.carry("subscriptions", hazards{}, func() { offer(sub.inbox, func() { unconfirmed.Stop(); live() }) })
			}
		})
	})
	defer w.do(func() {
		if sub.over = true; s.channels[channel] == sub {
			delete(s.channels, channel)
		}
	})
	for {
		select {
		case receive := <-sub.inbox:
			receive()
		case <-sub.broken:
			return io.EOF
		case <-unconfirmed.C:
			return os.ErrDeadlineExceeded
		case <-ctx.Done():
			// Closing takes no time here, so what could arrive while a Locker closes is made to arrive now.
			var unread []string
			w.do(func() { unread = slices.Clone(sub.unread) })
			for _, text := range unread {
				message(text)
			}
			return ctx.Err()
		}
	}
}

// offer sends v if there is room.
func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// exchange is a command and its reply, in a trace.
type exchange struct {
	link  *link
	words []string
	reply reply
}

func (e exchange) String() string {
	words := e.words
	if words[0] != "set" {
		words = words[3+integer(words[2])+2:] // without the script, its keys, the channel and the mode
	}
	return fmt.Sprintf("%s > %s %v: %v", e.link.process.Name, e.link.server.name, words, e.reply)
}
