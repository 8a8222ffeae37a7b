package node

import (
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Votes are judged by the view that the link had before it sent them. So each batch that votes ends with a check, on the
// same connection, that the server still matches that view. If it does not, the votes are void.
//
// The full check reads the marker, the clock and INFO. The light check reads only the server's pin in place of
// all INFO, and stands on a full one that came just before it.

const (
	// lightCheckLife is the most time from a full check's request to the reply of a light one that stands on it.
	lightCheckLife = 100 * time.Millisecond
	// lightCheckUntil leaves the time for that reply.
	lightCheckUntil = 80 * time.Millisecond
)

var (
	clientIDCommand = driver.Command{"client", "id"}
	timeCommand     = driver.Command{"time"}
	pinCommands     = []driver.Command{{"info", "replication"}, clientIDCommand}
)

// pin shows that a connection leads to the same server, and that the server has kept its data.
type pin struct {
	replicationID string // new after each start, and each promotion: one that was a replica for a moment has another
	clientID      int64
}

// fullCheck is a connection's latest full check that passed.
type fullCheck struct {
	view  *view
	asked time.Time
	pin   pin
}

// pinned reports whether the connection's pin shows that the server is still the one that a full check read.
// A proxy may keep the client id through a failover, so no replica may exist: not even one that has lost its master.
func (b *batch) pinned() bool {
	v := b.view
	return v.direct && !v.replicated && !v.shards[0].info.HadReplicas && b.conn.wire.Dedicated()
}

// inScript reports whether the check must run as a script, to reach the right server or to read its INFO.
func (v *view) inScript() bool {
	return v.source == infoInScript || v.layout == sharded || v.shards[0].key.Key == ""
}

// appendCheck ends the batch with a check. A light one could come too late for a renewal, which may take long.
func (b *batch) appendCheck(renews bool) {
	v := b.view
	b.light = b.pinned() && !renews && b.last.view == v && b.began.Sub(b.last.asked)+b.took < lightCheckUntil
	b.check = len(b.commands)
	if v.inScript() {
		for i := range v.shards {
			b.add(v.shards[i].key.Peek(v.source == infoInScript))
		}
	} else {
		b.addWords("get", v.shards[0].key.Key)
		b.add(timeCommand)
	}
	if v.source == infoBeside && !b.light {
		b.commands = append(b.commands, infoCommands...)
	}
	if b.pinned() {
		b.commands = append(b.commands, pinCommands...)
	}
}

// judgeCheck returns nil if the server matches the view.
func (b *batch) judgeCheck() error {
	replies := b.replies[b.check:]
	var found pin
	if at := len(replies) - len(pinCommands); b.pinned() {
		found = pin{protocol.ReplicationID(replies[at].Text), replies[at+1].Int}
		replies = replies[:at]
	}
	if b.light && (found != b.last.pin || b.replied.Sub(b.last.asked) >= lightCheckLife) {
		b.last = fullCheck{}
		return errChanged
	}
	for i := range b.view.shards {
		if err := b.judgeShard(i, replies); err != nil {
			b.link.guard.contradict(b.view)
			return err
		}
	}
	if b.view.shards[0].key.Key == "" {
		b.link.guard.contradict(b.view) // by the next vote, the master may have a slot for a marker
	}
	if !b.light {
		b.last = fullCheck{b.view, b.began, found}
	}
	return nil
}

func (b *batch) judgeShard(i int, replies []driver.Reply) error {
	s := &b.view.shards[i]
	peek, err := b.readCheck(i, replies)
	switch code, _ := refusalCode(err); {
	case code == "ASK" || code == "MOVED":
		return errChanged // the marker's slot is moving
	case err != nil:
		return err
	case peek.Info.Role == "slave":
		return errReplica
	case peek.Info.Run != s.info.Run:
		// An older connection would take the survey, and the release of what was just written, to the server that was replaced.
		b.link.redial(b.conn.born)
		return errChanged
	case peek.Marker != s.text || !b.link.matches(s, peek):
		return errChanged
	}
	b.link.guard.confirm(b.view, i, peek.Now, b.began, b.replied)
	return nil
}

// readCheck returns what the check has read of shard i. What it has not read is as in the view.
func (b *batch) readCheck(i int, replies []driver.Reply) (peek protocol.Peek, err error) {
	v := b.view
	if v.inScript() {
		peek, err = protocol.DecodePeek(replies[i])
	} else {
		peek, err = protocol.DecodeMarkerAndTime(replies[0], replies[1])
	}
	switch {
	case b.light || v.source == infoHidden:
		peek.Info = v.shards[i].info
	case v.source == infoBeside:
		peek.Info = joinInfo(replies[len(replies)-len(infoCommands):])
	}
	return peek, err
}

// matches reports whether a server that still has the shard's marker gives no reason to change it, or the view.
func (l *link) matches(s *shard, peek protocol.Peek) bool {
	info := peek.Info
	sameSetup := info.Policy == s.info.Policy && info.Silent == s.info.Silent && info.Replicas == s.info.Replicas &&
		info.HadReplicas == s.info.HadReplicas
	sighting := quorum.Sighting{Now: peek.Now, Info: info, Found: &s.marker, Known: &s.marker}
	return sameSetup && l.wantedMarker(sighting) == s.marker
}

// stateInMessage returns the state of the server that sent a grant with the given proof, or nil if the grant cannot count
// as its vote: the server has changed, or its replicas must acknowledge the key first.
func (l *link) stateInMessage(proof *protocol.Proof) *quorum.NodeState {
	v := l.guard.view.Load()
	if proof == nil || v == nil || v.layout != oneKeyspace || !l.guard.fresh.Load() {
		return nil
	}
	s := &v.shards[0]
	unchanged := proof.Marker == s.text && proof.Run == s.info.Run && proof.Parent == s.info.Parent
	if !unchanged || l.acksNeeded(v, 0) > 0 || l.node.cfg.Acks == AutoAcks && v.replicated {
		return nil
	}
	now := time.Now()
	l.guard.confirm(v, 0, proof.Now, time.Time{}, now)
	return l.guard.stateOf(v, now)
}
