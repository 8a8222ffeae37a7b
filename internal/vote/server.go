package vote

import (
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Server is one server of one node, for work that is no vote: scans, copies and diagnoses.
type Server struct {
	*node.Server
	nodes *Nodes
	index int
}

// Servers returns node i's server, or the masters of a cluster. With an error it may still return some.
func (n *Nodes) Servers(call Call, i int) ([]Server, error) {
	found, err := n.all[i].Servers(call.Ctx, 3*call.Timeouts.Usual)
	servers := make([]Server, len(found))
	for j, s := range found {
		servers[j] = Server{s, n, i}
	}
	if err != nil {
		return servers, outageOf(node.Fault{Addr: n.all[i].Addr(), Err: err})
	}
	return servers, nil
}

func outageOf(fault node.Fault) error {
	return &errs.Unavailable{Faults: []errs.Fault{errs.Fault(fault)}, Final: node.Incurable(fault.Err)}
}

// collector gathers the answers to several ops.
type collector struct {
	answer *node.Answer
	done   chan<- struct{}
}

func (c collector) Answer(_ int, a node.Answer) {
	*c.answer = a
	c.done <- struct{}{}
}

// ask sends requests at once, and returns their answers. It fails if any has none.
func (s Server) ask(call Call, requests ...*node.Request) ([]node.Answer, error) {
	answers, done := make([]node.Answer, len(requests)), make(chan struct{}, len(requests))
	for i, request := range requests {
		request.Sent, request.Timeouts, request.Sink = time.Now(), call.Timeouts, collector{&answers[i], done}
		op := &node.Op{Request: request}
		if request.Kind == node.Raw {
			op.Server = s.Server
		}
		s.nodes.all[s.index].Submit(op, nil)
	}
	for range requests {
		if err := call.wait(errs.ErrNoAnswer, done, nil); err != nil {
			return nil, err
		}
	}
	for _, a := range answers {
		if a.Fault != nil {
			return nil, outageOf(*a.Fault)
		}
	}
	return answers, nil
}

// Do sends one command. The server's refusal of it is an error too.
func (s Server) Do(call Call, command ...string) (driver.Reply, error) {
	answers, err := s.ask(call, &node.Request{Kind: node.Raw, Command: command})
	if err != nil {
		return driver.Reply{}, err
	}
	return *answers[0].Reply, nil
}

// State brings the server's marker up to date as a vote does, and returns what the restart guard knows. A copy that is
// due starts.
func (s Server) State(call Call) (*quorum.NodeState, error) {
	probe := &node.Request{Kind: node.Raw, Checked: true, Command: driver.Command{"eval", "return 1", "1", s.Key}}
	answers, err := s.ask(call, probe)
	if err != nil {
		return nil, err
	}
	s.nodes.copier.notice(s.index, answers[0].State, call.Timeouts)
	return answers[0].State, nil
}

// scanCount is how many keys or records a server looks at for one page, which takes it under a millisecond.
const scanCount = "1000"

// cursor reads the pages of a SCAN or HSCAN.
type cursor struct {
	server  Server
	before  []string // the command's words before the cursor
	after   []string
	step    int // from one name in a page to the next
	checked bool
	at      string // "" at the start
}

func (c *cursor) done() bool { return c.at == "0" }

// next returns the names in the next page, and the server's state if the cursor is checked.
func (c *cursor) next(call Call) (names []string, state *quorum.NodeState, err error) {
	command := append(append(driver.Command{}, c.before...), max(c.at, "0"))
	command = append(append(command, c.after...), "count", scanCount)
	answers, err := c.server.ask(call, &node.Request{Kind: node.Raw, Checked: c.checked, Command: command})
	if err != nil {
		return nil, nil, err
	}
	page := answers[0].Reply
	c.at = max(page.Item(0).Text, "0")
	for i := 0; i < len(page.Item(1).Items); i += c.step {
		names = append(names, page.Item(1).Item(i).Text)
	}
	return names, answers[0].State, nil
}

// scanRecords returns a cursor over the keys that have records.
func (s Server) scanRecords(checked bool) *cursor {
	return &cursor{server: s, before: []string{"hscan", s.nodes.keys.Records("")}, step: 2, checked: checked}
}
