package sim

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorlock/quorlock/driver"
)

// conn is a driver.Conn. As with TCP, one that has lost a packet stays silent, and what was sent before Close still runs.
type conn struct {
	link    *link
	closed  chan struct{}
	closing sync.Once

	// The world's mutex guards these.
	session *session
	silent  bool
	broken  bool
	ended   chan outcome // of the Do that is running
}

// request is a pipeline on its way to a server.
type request struct {
	commands []driver.Command
	server   *server
}

// outcome is how a pipeline ends for its sender.
type outcome struct {
	replies    []reply
	err        error
	clockKnown int // for link.clockKnown
}

// Close implements driver.Conn. It does without the world's mutex, as a Locker may hold its own.
func (c *conn) Close() { c.closing.Do(func() { close(c.closed) }) }

func (c *conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

func (c *conn) reset() {
	c.broken = true
	offer(c.ended, outcome{err: io.EOF})
}

// Do implements driver.Conn.
func (c *conn) Do(commands []driver.Command, replies []driver.Reply) error {
	if c.isClosed() {
		return net.ErrClosed
	}
	pipeline := make([]driver.Command, len(commands))
	for i, command := range commands {
		pipeline[i] = slices.Clone(command)
	}
	l, ended := c.link, make(chan outcome, 1)
	l.world.do(func() {
		if c.ended != nil {
			l.world.failf("%s runs two pipelines at once on one connection", l.process.Name)
		}
		c.ended = ended
		c.send(pipeline)
	})
	o := outcome{err: net.ErrClosed}
	select {
	case o = <-ended:
	case <-c.closed:
	}
	l.world.do(func() {
		c.ended, c.broken = nil, o.err != nil
		l.clockKnown = max(l.clockKnown, o.clockKnown)
	})
	copy(replies, o.replies)
	return o.err
}

func (c *conn) send(pipeline []driver.Command) {
	l, w, ended := c.link, c.link.world, c.ended
	if c.broken {
		c.reset()
		return
	}
	w.learnOwners(l.process, pipeline)
	c.carry("pipelines", w.requests, func() {
		// Behind a pool or a proxy, the connection to the server can change between two pipelines.
		if target := l.node.dialled; (l.process.pooled || w.proxied) && (c.session.server != target || !c.session.open()) {
			c.session = target.accept()
		}
		r := request{pipeline, c.session.server}
		l.sent = append(l.sent, r)
		l.repeat("pipelines", w.requests, func() { l.replay(r) })
		c.session.readClock = false
		l.serve(c.session, pipeline, outcome{}, func(o outcome) {
			c.carry("replies", w.replies, func() { offer(ended, o) })
		})
	})
}

func (c *conn) carry(kind string, weather hazards, arrive func()) {
	if !c.silent && !c.link.carry(kind, weather, arrive) {
		c.silent = true
	}
}

// replay runs a copy of r on a connection that nobody reads, as a proxy does that retries.
func (l *link) replay(r request) {
	l.world.notef("%s > %s a copy follows", l.process.Name, r.server.name)
	l.serve(r.server.accept(), r.commands, outcome{}, func(outcome) {})
}

// serve runs the commands of a pipeline that have no reply in o yet. Other things can happen between two of them.
func (l *link) serve(c *session, pipeline []driver.Command, o outcome, answer func(outcome)) {
	w, s, words := l.world, c.server, pipeline[len(o.replies)]
	if !c.open() {
		answer(outcome{err: io.EOF})
		return
	}
	done := func(r reply) {
		w.note(exchange{l, c, words, r})
		o.replies = append(o.replies, r)
		// A Locker remembers the time only once it has got as far as voting.
		if c.readClock && (pipeline[0][0] == "set" || pipeline[0][0] == "evalsha") {
			o.clockKnown = l.node.jumps + 1
		}
		c.readClock = false
		switch {
		case !c.open(), l.unlucky(w.resets, "connections reset"):
			answer(outcome{err: io.EOF})
		case len(o.replies) == len(pipeline):
			answer(o)
		default:
			w.after(l.dice.upTo(l.latency/8), func() { l.serve(c, pipeline, o, answer) })
		}
	}
	if words[0] == "wait" {
		s.wait(c, int(integer(words[1])), time.Duration(integer(words[2]))*time.Millisecond, done)
		return
	}
	done(s.execute(c, words))
}

// exchange is a command and its reply, in a trace.
type exchange struct {
	link    *link
	session *session
	words   []string
	reply   reply
}

func (e exchange) String() string {
	words := e.words
	if strings.HasPrefix(words[0], "eval") {
		words = words[3:] // without the script
	}
	command := strings.ReplaceAll(strings.Join(words, " "), reserved, "~")
	return fmt.Sprintf("%s > %s#%d %s => %s", e.link.process.Name, e.session.server.name, e.session.id, command, show(e.reply))
}

func show(r reply) string {
	switch r.Kind {
	case driver.Nil:
		return "nil"
	case driver.Integer:
		return fmt.Sprint(r.Int)
	case driver.Array:
		var items []string
		for _, item := range r.Items {
			items = append(items, show(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	default:
		return strings.ReplaceAll(r.Text, "\r\n", " ")
	}
}
