package node

import (
	"cmp"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// none is the index of a command or step that was not sent.
const none = -1

// batch is one pipeline: first attempts, then other scripts, then WAIT, then the check. A connection reuses its batch, and only
// whoever makes the round trip touches it.
type batch struct {
	conn         *conn
	link         *link
	node         *Node
	fullyChecked time.Time // when the connection's latest full check that passed was sent

	results  []result // one for each op
	began    time.Time
	replied  time.Time
	answered bool // the server replied to the pipeline
	failing  bool // the link was failing when it left
	view     *view
	state    *quorum.NodeState

	words    []string // of the commands
	commands []driver.Command
	replies  []driver.Reply
	firsts   firstCall
	calls    []scriptCall // the first is the one that names share
	wait     int          // index of the WAIT
	check    int          // index of the check's first command
	light    bool
}

// scriptCall is one run of the script in a batch.
type scriptCall struct {
	protocol.Call
	asking  bool
	command int
}

// firstCall is the next run of the first script.
type firstCall struct {
	steps      []protocol.Step
	withSource bool
	command    int
}

// result is what became of one op.
type result struct {
	Answer
	op  *Op
	err error

	command int // its plain SET, its run of the first script, or its raw command
	first   int // its place in that run
	call    int // its script
	// Its places in the script. It is a plain release, or a step with maybe a reclaim before it and a fence behind it.
	release, reclaim, step, fence int

	acks      int // that its yes needs
	shortcut  bool
	written   bool // its trace counts a write
	doubtful  bool // a write of its owner could still arrive when it left
	contended bool
	redo      bool  // it goes into the next batch instead of being answered
	forward   *link // it goes to another master instead
	timedOut  bool  // it has been answered already
}

func (b *batch) start(ops []*Op, now time.Time) {
	for _, op := range ops {
		b.results = append(b.results, result{op: op, command: none, first: none, call: none, release: none, reclaim: none, step: none, fence: none})
	}
	b.began = now
	b.answered = false
	b.failing = b.link.failing.Load()
	b.wait, b.check = none, none
}

// send makes the round trip and fills in the results.
func (b *batch) send() {
	b.prepare()
	b.encode()
	if len(b.commands) > 0 {
		b.replies = append(b.replies, make([]driver.Reply, len(b.commands))...)
		err := b.conn.do(b.commands, b.replies)
		b.replied = time.Now()
		b.answered = err == nil
		b.decode(err)
	}
	for i := range b.results {
		b.conclude(&b.results[i])
	}
}

// prepare finds the view to send the batch by. Only votes need a fresh one, so that a server that cannot be surveyed
// still takes releases.
func (b *batch) prepare() {
	needed := noView
	for i := range b.results {
		needed = max(needed, b.results[i].op.viewNeeded())
	}
	b.view, b.state = b.link.guard.view.Load(), nil
	if b.link.guard.has(b.view) < needed {
		b.resurvey(needed)
	}
	if needed == viewForVotes && b.view != nil && b.view.shards != nil {
		b.state = b.link.guard.stateOf(b.view, b.began)
		b.leaveOldConnection()
	}
}

// resurvey replaces the batch's view. If that fails, so do the ops that cannot do with the old one.
func (b *batch) resurvey(needed viewKind) {
	surveyed, err := b.conn.survey(needed)
	if err == nil {
		b.view = surveyed
	}
	b.began = time.Now()
	b.link.mu.Lock()
	defer b.link.mu.Unlock()
	for i := range b.results {
		switch r := &b.results[i]; {
		case r.op.timedOut:
			r.err = errSkipped // later ops on its key may have gone by now
		case b.conn.aborted != nil:
			r.err = cmp.Or(err, b.conn.aborted)
		case r.op.viewNeeded() == viewForVotes || r.op.viewNeeded() == viewForReads && b.view == nil:
			r.err = err
		}
	}
}

// add appends a command, and returns its index.
func (b *batch) add(command driver.Command) int {
	b.commands = append(b.commands, command)
	return len(b.commands) - 1
}

func (b *batch) addWords(words ...string) int {
	from := len(b.words)
	b.words = append(b.words, words...)
	return b.add(b.words[from:])
}

// reset empties the batch, and keeps its memory.
func (b *batch) reset() {
	for i := range b.calls {
		c := &b.calls[i]
		*c = scriptCall{Call: protocol.Call{Releases: emptied(c.Releases), Steps: emptied(c.Steps)}}
	}
	b.calls = b.calls[:0]
	b.results = emptied(b.results)
	b.words = emptied(b.words)
	b.commands = emptied(b.commands)
	b.replies = emptied(b.replies)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}
