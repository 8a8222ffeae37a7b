package vote

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// copyChunk is how many keys are read and written at once.
const copyChunk = 512

var (
	errCopying       = &errs.Unavailable{Text: "a node is being given the other nodes' locks"}
	errMarkerChanged = errors.New("a marker has changed during the copy")
)

// copyJob gives a node that may have lost data the keys that the other nodes have records of.
type copyJob struct {
	*Nodes
	call   Call
	target int
	state  *quorum.NodeState // of the target; the job ends if its marker changes

	sources []source
	enough  bool // they know of every long key between them
	counted bool // a lease may rest on what the target has granted
}

// source is another node whose records can be read.
type source struct {
	server  Server
	state   *quorum.NodeState // the job ends if its marker is replaced
	records *cursor
	keys    []string // the first page
}

// server returns quorum node i, which is never a cluster.
func (n *Nodes) server(i int) Server { return Server{n.all[i].Server(), n, i} }

func (j *copyJob) run() error {
	j.findSources()
	marker := j.state.Marker
	if !j.enough && marker.Copy == protocol.PartlyCopied {
		return nil
	}
	keys, err := j.listKeys()
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(keys, copyChunk) {
		if err := j.copyKeys(chunk); err != nil {
			return err
		}
	}
	marker.Copy = protocol.PartlyCopied
	if j.enough {
		marker.Copy = protocol.Copied
	}
	_, err = j.server(j.target).ask(j.call, replaceMarker(j.state, marker))
	return err
}

// replaceMarker is the request that stores next, if the node's marker is still that of state.
func replaceMarker(state *quorum.NodeState, next protocol.Marker) *node.Request {
	return &node.Request{Kind: node.Raw, Marks: true, Command: state.Key.Replace(state.Marker.String(), next)}
}

// findSources reads the first page of records from every other node.
func (j *copyJob) findSources() {
	found := make([]source, len(j.all))
	var reading sync.WaitGroup
	for i := range found {
		if i != j.target && j.state.OneKeyspace {
			reading.Go(func() {
				s := source{server: j.server(i), records: j.server(i).scanRecords(true)}
				s.keys, s.state, _ = s.records.next(j.call) // a node that fails is no source
				found[i] = s
			})
		}
	}
	reading.Wait()
	var states []*quorum.NodeState
	for _, s := range found {
		if s.state != nil && s.state.OneKeyspace {
			j.sources = append(j.sources, s)
			states = append(states, s.state)
		}
	}
	j.enough = quorum.EnoughSources(states, len(j.all))
	j.counted = quorum.MayBeCounted(&j.state.Marker, states, len(j.all))
}

// listKeys returns each key that any source has a record of.
func (j *copyJob) listKeys() ([]string, error) {
	keys := map[string]struct{}{}
	for _, s := range j.sources {
		for page := s.keys; ; {
			for _, key := range page {
				keys[key] = struct{}{}
			}
			if s.records.done() {
				break
			}
			var state *quorum.NodeState
			var err error
			if page, state, err = s.records.next(j.call); err != nil {
				return nil, err
			}
			if state.Marker.ID != s.state.Marker.ID {
				return nil, errMarkerChanged
			}
		}
	}
	return slices.Collect(maps.Keys(keys)), nil
}

func (j *copyJob) copyKeys(keys []string) error {
	copies, err := j.readKeys(keys)
	if err != nil {
		return err
	}
	arg := protocol.CopyArg(j.state.Marker, j.counted, protocol.NewRevoked())
	var writes []*node.Request
	for i, c := range copies {
		if c.Value != "" {
			writes = append(writes, &node.Request{Kind: node.Copy, Key: keys[i], Value: c.Value, TTL: c.Left, Arg: arg})
		}
	}
	answers, err := j.server(j.target).ask(j.call, writes...)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(answers, func(a node.Answer) bool { return a.Verdict != quorum.Yes }) {
		return errMarkerChanged
	}
	return j.undoReleased(keys, copies)
}

// undoReleased removes the copies of keys that were released on their way: nobody else would, and the next copy would
// spread them. Only enough sources show that a key is gone.
func (j *copyJob) undoReleased(keys []string, copies []quorum.Key) error {
	if !j.enough {
		return nil
	}
	present, err := j.readKeys(keys)
	if err != nil {
		return err
	}
	var undo []*node.Request
	for i, c := range copies {
		if c.Value != "" && present[i].Value == "" {
			undo = append(undo, &node.Request{Kind: node.Uncopy, Key: keys[i], Value: c.Value, TTL: c.Left})
		}
	}
	_, err = j.server(j.target).ask(j.call, undo...)
	return err
}

// readKeys returns what the sources have under each key, between them. A record only says where to look.
func (j *copyJob) readKeys(keys []string) ([]quorum.Key, error) {
	merged, revoked := make([]quorum.Key, len(keys)), protocol.NewRevoked()
	for _, s := range j.sources {
		reads := make([]*node.Request, len(keys))
		for i, key := range keys {
			reads[i] = &node.Request{Kind: node.Inspect, Checked: true, Key: key}
		}
		answers, err := s.server.ask(j.call, reads...)
		if err != nil {
			return nil, err
		}
		for i, a := range answers {
			if a.State.Marker.ID != s.state.Marker.ID {
				return nil, errMarkerChanged
			}
			merged[i] = quorum.Merge(merged[i], keyOf(a.Detail), revoked)
		}
	}
	return merged, nil
}

// keyOf returns what to copy for an inspected key. Readers are copied as their placeholder, and others' keys not at all.
func keyOf(d *protocol.Detail) quorum.Key {
	switch {
	case d.Left <= 0:
	case d.Holder.IsReaders():
		return quorum.Key{Value: protocol.Placeholder, Left: d.Left}
	case d.Holder.Ours():
		return quorum.Key{Value: d.Holder, Left: d.Left}
	}
	return quorum.Key{}
}
