package node

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// A yes depends on replicas having the write. WAIT is only true to the writes of its own connection, so it follows them
// in each pipeline.

const (
	// briefWait is how long a WAIT gives a replica that does not count yet to show itself.
	briefWait = 20 * time.Millisecond
	// replicaSearch is how often a busy link looks for a new replica where INFO is hidden.
	replicaSearch = time.Second
	// redialEvery is the longest life of a connection to a master that has lost replicas. It may have been replaced.
	redialEvery = time.Second
)

func waitCommand(need int, patience time.Duration) driver.Command {
	return driver.Command{"wait", strconv.Itoa(need), protocol.FormatMillis(max(patience, time.Millisecond))}
}

// checkAcks says why the reply to a WAIT is not enough, if it is not.
func checkAcks(reply driver.Reply, need int) error {
	switch {
	case need == 0:
		return nil
	case reply.Err() != nil:
		return errCannotWait(reply.Err())
	case int(reply.Int) < need:
		return errTooFewAcks(int(reply.Int), need)
	}
	return nil
}

// acksNeeded returns how many replicas must have a key that is set for ttl.
func (l *link) acksNeeded(v *view, ttl time.Duration) int {
	if cfg := &l.node.cfg; cfg.Acks == AutoAcks {
		return cfg.Guard.AcksNeeded(v.replicas().marker, ttl)
	}
	return l.node.cfg.Acks
}

// markerAcks returns how many replicas must have a new marker: all. One that lacked it would pass for a new server.
func (s *survey) markerAcks(m protocol.Marker) int {
	if s.cfg.Acks == AutoAcks {
		return m.Replicas
	}
	return s.cfg.Acks
}

func (s *survey) markerNeedsAcks(m protocol.Marker) bool {
	return !m.Acked && s.markerAcks(m) > 0 && s.next.layout != sharded
}

// checkAddress keeps a survey of a master that has had replicas off an old connection. The address may lead to one of them
// by now, and once their grace is over, nothing about the old master shows that it was replaced.
func (s *survey) checkAddress(seen quorum.Sighting) error {
	counted := func(m *protocol.Marker) bool { return m != nil && m.Replicas > 0 }
	replicated := seen.Info.HadReplicas || counted(seen.Found) || counted(seen.Known)
	oldest := s.batch.began.Add(-redialEvery)
	if replicated && s.connected.Before(oldest) {
		s.link.redial(oldest)
		return errOldConnection
	}
	return nil
}

// noteDepartures records when a master is first found to have lost another replica. That one may have come and been
// promoted between two looks, so that no marker has counted it.
func (s *survey) noteDepartures() {
	if len(s.next.shards) != 1 || s.cfg.Acks != AutoAcks {
		return
	}
	switch info := &s.next.shards[0].info; {
	case !info.HadReplicas || info.Departures == 0:
	case s.old != nil && len(s.old.shards) == 1 && sameDepartures(&s.old.shards[0].info, info):
		s.next.departed = s.old.departed
	default:
		s.next.departed = s.asked
	}
}

// sameDepartures reports whether two readings are of one master, which has lost no replica in between.
func sameDepartures(a, b *protocol.Info) bool {
	return a.ReplicationID == b.ReplicationID && a.Departures == b.Departures
}

// leaveOldConnection sends the batch to a new connection if it votes on a master that has just lost a replica. If that was
// promoted, the address soon leads there. Holders then go on there too, and their keys here end within a TTL.
func (b *batch) leaveOldConnection() {
	v, cfg := b.view, &b.node.cfg
	if cfg.Acks != AutoAcks || v.layout == sharded {
		return
	}
	if v.replicas().marker.Fell == 0 && !b.conn.born.Before(v.departed.Add(quorum.ReplicaGrace)) {
		return
	}
	life := redialEvery
	for i := range b.results {
		if op := b.results[i].op; op.Kind.IsVote() {
			life = min(life, cfg.Guard.RenewEvery(op.TTL))
		}
	}
	oldest := b.began.Add(-life)
	if !b.conn.connected.Before(oldest) {
		return
	}
	b.link.redial(oldest)
	for i := range b.results {
		b.results[i].err = cmp.Or(b.results[i].err, errOldConnection) // all of them, to keep their order
	}
}

// waitPatience is how long the batch's WAIT may block. Its reply must still arrive in time.
func (b *batch) waitPatience() time.Duration {
	var timeout time.Duration
	for i := range b.results {
		timeout = max(timeout, b.results[i].op.Timeouts.Usual)
	}
	return timeout / 2
}

// appendWait adds a WAIT to the batch if any of its votes needs one.
func (b *batch) appendWait() {
	need, patience := 0, b.waitPatience()
	for i := range b.results {
		need = max(need, b.results[i].acks)
	}
	switch s := b.view.replicas(); {
	case b.node.cfg.Acks != AutoAcks || b.view.layout == sharded:
	case s.marker.Fell != 0:
		// Leases have little time left when the grace ends, so no WAIT goes on beyond it.
		left := quorum.GraceLeft(s.marker, s.now) - b.began.Sub(s.read)
		patience = min(patience, max(left, briefWait))
	case need == 0 && b.view.source == infoHidden:
		b.link.searchReplica(b.view, b.began)
	}
	if need > 0 {
		b.wait = b.add(waitCommand(need, patience))
	}
}

// judgeAcks takes back every yes that lacks its acknowledgements.
func (b *batch) judgeAcks() {
	if b.wait == none {
		return
	}
	reply, need := b.replies[b.wait], 0
	for i := range b.results {
		r := &b.results[i]
		need = max(need, r.acks)
		if r.Verdict == quorum.Yes && r.err == nil {
			r.err = checkAcks(reply, r.acks)
		}
	}
	// Where INFO is hidden, only WAIT shows that replicas have come or gone.
	expected := b.view.shards[0].info.Replicas >= need
	if b.view.source == infoHidden && b.node.cfg.Acks == AutoAcks && (int(reply.Int) >= need) != expected {
		b.link.guard.contradict(b.view)
	}
}

// replicaHints is how a link finds replicas that INFO does not count.
type replicaHints struct {
	greeted  atomic.Int64 // the silent replicas that have been asked to acknowledge
	searched atomic.Int64 // when it last looked for a hidden one, in Unix milliseconds
}

// findReplicas completes the sighting's count of replicas. It returns errChanged if the server must be read again.
func (s *survey) findReplicas(key protocol.MarkerKey, peek protocol.Peek, sighting *quorum.Sighting) error {
	hints, info := &s.link.replicas, &sighting.Info
	switch {
	case s.cfg.Acks != AutoAcks || s.next.layout == sharded:
	case s.next.source == infoHidden:
		// It asks for as many as the marker has, or it would keep undoing the count of a Locker that can read INFO.
		want := 1
		if sighting.Found != nil {
			want = max(want, sighting.Found.Replicas)
		}
		// A master that refuses WAIT too may have any number, so that is an error.
		acks, err := s.askReplicas(key, peek, want)
		info.Replicas = min(acks, want)
		hints.searched.Store(time.Now().UnixMilli())
		return err
	case int64(info.Silent) > hints.greeted.Load():
		// A new replica counts once it has acknowledged something, which it does at once unless it is loading.
		if _, err := s.askReplicas(key, peek, info.Replicas+info.Silent); err != nil {
			return err
		}
		hints.greeted.Store(int64(info.Silent))
		return errChanged
	default:
		hints.greeted.Store(int64(info.Silent))
	}
	return nil
}

// askReplicas waits briefly for so many replicas, and returns how many have answered.
func (s *survey) askReplicas(key protocol.MarkerKey, peek protocol.Peek, want int) (int, error) {
	commands := []driver.Command{waitCommand(want, briefWait)}
	if marker, err := protocol.ParseMarker(peek.Marker); err == nil {
		// Without a write on its connection, WAIT counts even a replica that is frozen.
		commands = []driver.Command{key.Replace(peek.Marker, marker), commands[0]}
	}
	replies, err := s.ask(commands...)
	if err != nil {
		return 0, err
	}
	acks := replies[len(replies)-1]
	if acks.Err() != nil {
		return 0, errCannotWait(acks.Err())
	}
	return int(acks.Int), nil
}

// searchReplica looks for a new replica now and then. It uses a connection of its own, as a WAIT that finds none blocks
// until the server's next tick, up to 100 ms.
func (l *link) searchReplica(v *view, now time.Time) {
	last := l.replicas.searched.Load()
	if now.UnixMilli()-last < replicaSearch.Milliseconds() || !l.replicas.searched.CompareAndSwap(last, now.UnixMilli()) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(l.node.ctx, replicaSearch)
		defer cancel()
		if reply, err := askOnce(ctx, l.server, waitCommand(1, briefWait)); err == nil && reply.Int > 0 {
			l.guard.contradict(v)
		}
	}()
}

// askOnce sends one command on a new connection.
func askOnce(ctx context.Context, server driver.Node, command driver.Command) (driver.Reply, error) {
	wire, err := server.Dial(ctx)
	if err != nil {
		return driver.Reply{}, err
	}
	defer wire.Close()
	defer context.AfterFunc(ctx, wire.Close)()
	replies := make([]driver.Reply, 1)
	if err := wire.Do([]driver.Command{command}, replies); err != nil {
		return driver.Reply{}, err
	}
	return replies[0], replies[0].Err()
}
