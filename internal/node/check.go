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
// The full check reads the marker, the clock and four sections of INFO. The light check reads one section, for the
// replication id. That is new after each start and each promotion, and with the first replica.

// fullCheckEvery bounds how late a busy connection learns of a new eviction policy.
const fullCheckEvery = 500 * time.Millisecond

var (
	timeCommand        = driver.Command{"time"}
	replicationCommand = driver.Command{"info", "replication"}
)

// allowsLightCheck reports whether an unchanged replication id shows that the server is as the view has it. A proxy may
// make the id up, and replicas come and go under one id.
func (v *view) allowsLightCheck() bool {
	info := &v.shards[0].info
	return v.direct && info.ReplicationID != "" && !v.replicated && !info.HadReplicas
}

// inScript reports whether the check must run as a script, to reach the right server or to read its INFO.
func (v *view) inScript() bool {
	return v.source == infoInScript || v.layout == sharded || v.shards[0].key.Key == ""
}

// appendCheck ends the batch with a check.
func (b *batch) appendCheck() {
	v := b.view
	b.light = v.allowsLightCheck() && b.began.Sub(b.fullyChecked) < fullCheckEvery
	b.check = len(b.commands)
	if v.inScript() {
		for i := range v.shards {
			b.add(v.shards[i].key.Peek(v.source == infoInScript))
		}
	} else {
		b.addWords("get", v.shards[0].key.Key)
		b.add(timeCommand)
	}
	switch {
	case b.light:
		b.add(replicationCommand)
	case v.source == infoBeside:
		b.commands = append(b.commands, infoCommands...)
	}
}

// judgeCheck returns nil if the server matches the view.
func (b *batch) judgeCheck() error {
	for i := range b.view.shards {
		if err := b.judgeShard(i, b.replies[b.check:]); err != nil {
			b.link.guard.contradict(b.view)
			return err
		}
	}
	if b.view.shards[0].key.Key == "" {
		b.link.guard.contradict(b.view) // by the next vote, the master may have a slot for a marker
	}
	if !b.light {
		b.fullyChecked = b.began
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
	case b.light && peek.Info.ReplicationID != s.info.ReplicationID:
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
	case b.light:
		peek.Info = v.shards[i].info
		peek.Info.ReplicationID, peek.Info.Role = protocol.ParseReplication(replies[len(replies)-1].Text)
	case v.source == infoHidden:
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
		info.HadReplicas == s.info.HadReplicas && info.Departures == s.info.Departures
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
