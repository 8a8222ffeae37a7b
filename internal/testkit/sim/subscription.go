package sim

import (
	"context"
	"io"
	"slices"
)

// subscription is a Listen, as its server sees it.
type subscription struct {
	link    *link
	server  *server
	channel string
	inbox   chan func() // runs on the listener's goroutine
	message func(string)
	broken  chan struct{}
	silent  bool     // its connection is dead, and neither end knows
	unread  []string // published, and not yet received
}

// Listen implements driver.Node.
func (l *link) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	c, err := l.connect(ctx)
	if err != nil {
		return err
	}
	w, s := l.world, c.server
	sub := &subscription{
		link: l, server: s, channel: channel, inbox: make(chan func(), 32), message: message, broken: make(chan struct{}, 1),
	}
	w.do(func() {
		l.subscriptions = append(l.subscriptions, sub)
		sub.carry(func() {
			switch {
			case !c.open():
				sub.cut()
			case slices.Contains(l.subscriptions, sub):
				s.subscriptions = append(s.subscriptions, sub)
				sub.carry(func() { offer(sub.inbox, live) })
			}
		})
	})
	defer w.do(sub.close)
	for {
		select {
		case receive := <-sub.inbox:
			receive()
		case <-sub.broken:
			return io.EOF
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

func (sub *subscription) carry(arrive func()) {
	if !sub.silent && !sub.link.carry("subscriptions", hazards{}, arrive) {
		sub.silent = true
	}
}

func (sub *subscription) cut() { offer(sub.broken, struct{}{}) }

func (sub *subscription) close() {
	l, s := sub.link, sub.server
	same := func(other *subscription) bool { return other == sub }
	l.subscriptions = slices.DeleteFunc(l.subscriptions, same)
	leave := func() { s.subscriptions = slices.DeleteFunc(s.subscriptions, same) }
	if sub.silent {
		l.world.after(2*l.world.ttl, leave) // the server finds out by itself
		return
	}
	leave()
}

// publish may lose, repeat and reorder messages, which is worse than TCP.
func (sub *subscription) publish(text string) {
	if sub.silent {
		return
	}
	l := sub.link
	sub.unread = append(sub.unread, text)
	arrive := func() {
		sub.unread = slices.DeleteFunc(sub.unread, func(other string) bool { return other == text })
		offer(sub.inbox, func() { sub.message(text) })
	}
	if l.carry("messages", l.world.messages, arrive) {
		l.repeat("messages", l.world.messages, arrive)
	}
}

func (s *server) subscribers(channel string) []*subscription {
	return slices.DeleteFunc(slices.Clone(s.subscriptions), func(sub *subscription) bool { return sub.channel != channel })
}

// publish returns the number of the server's own subscribers. Those of its replicas get the message too.
func (s *server) publish(channel, message string) int {
	for _, st := range s.streams {
		if !st.broken && !st.loading {
			st.replica.publish(channel, message)
		}
	}
	subscribers := s.subscribers(channel)
	for _, sub := range subscribers {
		sub.publish(message)
	}
	return len(subscribers)
}
