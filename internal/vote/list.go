package vote

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

var errStopped = errors.New("the caller has stopped listing")

// listing is one run of List.
type listing struct {
	*Nodes
	call  Call
	stem  string
	seen  map[string]struct{} // the locks so far, as a scan can repeat a key
	yield func(Status, error) bool
}

// List yields each name that starts with stem and that this library holds on a majority. An error is the last item.
func (n *Nodes) List(call Call, stem string) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		l := listing{Nodes: n, call: call, stem: stem, seen: map[string]struct{}{}, yield: yield}
		if err := l.run(); err != nil && !errors.Is(err, errStopped) {
			yield(Status{}, err)
		}
	}
}

// run scans so many nodes that every majority has one of them.
func (l *listing) run() error {
	order := make([]int, 0, len(l.all))
	for _, failing := range []bool{false, true} {
		for i, n := range l.all {
			if n.Failing() == failing && !slices.Contains(order, i) {
				order = append(order, i)
			}
		}
	}
	outage := &errs.Unavailable{}
	scanned := 0
	for _, i := range order {
		err := l.scanNode(i)
		fault, isOutage := errors.AsType[*errs.Unavailable](err)
		switch {
		case err == nil:
			scanned++
		case !isOutage || len(fault.Faults) == 0:
			return err
		default:
			outage.Faults = append(outage.Faults, fault.Faults...)
			outage.Final = fault.Final
		}
		if quorum.Blocks(scanned, len(l.all)) {
			return nil
		}
	}
	for i, f := range outage.Faults {
		outage.Faults[i].Err = fmt.Errorf("cannot list locks with SCAN and GETRANGE: %w", f.Err)
	}
	return outage
}

func (l *listing) scanNode(i int) error {
	servers, err := l.Servers(l.call, i)
	if err != nil {
		return err
	}
	for _, s := range servers {
		keys := &cursor{server: s, before: []string{"scan"}, after: []string{"match", l.keys.Pattern(l.stem)}, step: 1}
		for !keys.done() {
			page, _, err := keys.next(l.call)
			if err == nil {
				page, err = l.recognize(s, l.screen(s, l.candidates(page)))
			}
			if err == nil {
				err = l.report(page)
			}
			if err != nil {
				return err
			}
		}
		if err := l.reportEvicted(s); err != nil {
			return err
		}
	}
	return nil
}

// reportEvicted reports the locks that only their records show. A server that refuses to list records has none.
func (l *listing) reportEvicted(s Server) error {
	for records := s.scanRecords(false); !records.done(); {
		page, _, refusal := records.next(l.call)
		if refusal != nil {
			return errs.Abandoned(l.call.Ctx)
		}
		if err := l.report(l.candidates(page)); err != nil {
			return err
		}
	}
	return nil
}

// candidates keeps the keys that may be locks under the stem, and have not been reported.
func (l *listing) candidates(keys []string) []string {
	return slices.DeleteFunc(keys, func(key string) bool {
		name, isLock := l.keys.Name(key)
		_, seen := l.seen[key]
		return seen || !isLock || !strings.HasPrefix(name, l.stem)
	})
}

// screen drops the keys that plain commands show to be the application's. They are most of what a scan finds, and
// recognize can cost a script for each. It only saves time, so after any failure it drops none.
func (l *listing) screen(s Server, keys []string) []string {
	types, err := l.askEach(s, "type", keys)
	if err != nil {
		return keys
	}
	var texts, likely []string
	for i, key := range keys {
		switch types[i].Reply.Text {
		case "string":
			texts = append(texts, key)
		case "zset":
			likely = append(likely, key)
		}
	}
	starts, err := l.askEach(s, "getrange", texts, "0", strconv.Itoa(protocol.TokenLen))
	if err != nil {
		return keys
	}
	for i, key := range texts {
		if protocol.Value(starts[i].Reply.Text).Ours() {
			likely = append(likely, key)
		}
	}
	return likely
}

// askEach sends s one command for each key.
func (l *listing) askEach(s Server, name string, keys []string, args ...string) ([]node.Answer, error) {
	requests := make([]*node.Request, len(keys))
	for i, key := range keys {
		requests[i] = &node.Request{Kind: node.Raw, Command: append([]string{name, key}, args...)}
	}
	return s.ask(l.call, requests...)
}

// recognize keeps the keys that s has as locks of this library.
func (l *listing) recognize(s Server, keys []string) (locks []string, err error) {
	requests := make([]*node.Request, len(keys))
	for i, key := range keys {
		requests[i] = &node.Request{Kind: node.Recognize, Key: key}
	}
	answers, err := s.ask(l.call, requests...)
	for i, a := range answers {
		if a.Verdict == quorum.Yes {
			locks = append(locks, keys[i])
		}
	}
	return locks, err
}

// report yields what a majority says of each key that is still held.
func (l *listing) report(keys []string) error {
	var rounds []*Round
	for _, key := range keys {
		if _, seen := l.seen[key]; !seen {
			l.seen[key] = struct{}{}
			rounds = append(rounds, l.read(node.Inspect, key, l.call.Timeouts))
		}
	}
	for _, r := range rounds {
		if err := l.call.complete(r); err != nil {
			l.yield(Status{}, err)
			return errStopped
		}
		name, _ := l.keys.Name(r.Key)
		if status := statusOf(name, r.snapshot()); status.Held && !l.yield(status, nil) {
			return errStopped
		}
	}
	return nil
}
