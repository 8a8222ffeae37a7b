package node

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	// With keyspaceProbes scripts, a proxy that shards evenly passes for one server with a chance of 2^-48 at most. Then
	// shardProbes keys look for all its servers.
	keyspaceProbes, shardProbes = 8, 256
	// probesAtOnce is few enough for a slow proxy to answer within a node timeout.
	probesAtOnce = 64
	// maxSurveys bounds the tries at a marker that others keep changing.
	maxSurveys = 8
)

// survey finds out what a server is, and brings its marker up to date. It runs before a link's first vote, and whenever
// the server turns out to have changed.
type survey struct {
	*conn
	cfg   *Config
	old   *view // nil before the first
	next  view
	asked time.Time // when it began
}

// survey returns a view of the kind needed.
func (c *conn) survey(needed viewKind) (*view, error) {
	g := &c.link.guard
	for range maxSurveys {
		old := g.view.Load()
		if g.has(old) >= needed {
			return old, nil
		}
		s := survey{conn: c, cfg: &c.link.node.cfg, old: old, asked: time.Now()}
		err := s.run(needed == viewForVotes)
		if code, _ := refusalCode(err); code != "" {
			g.noteRefusal()
		}
		if err != nil && !errors.Is(err, errChanged) {
			return nil, err
		}
		if err == nil && g.install(old, &s.next) {
			s.announce()
			return &s.next, nil
		}
	}
	return nil, errChanged
}

func (s *survey) run(forVotes bool) error {
	markers, err := s.findMarkers(forVotes)
	if err != nil {
		return err
	}
	s.next.keys = protocol.Keyspace{Prefix: s.cfg.Prefix, Slotted: s.next.layout == slotted}
	for _, key := range markers {
		peek, err := s.peek(key, forVotes)
		if err != nil {
			return err
		}
		if forVotes {
			if err := s.updateMarker(key, peek); err != nil {
				return err
			}
		}
	}
	s.noteDepartures()
	whole := s.next.layout == oneKeyspace
	s.next.settings = protocol.Settings(s.next.evicts(), whole, s.cfg.Guard.Quarantine, s.link.node.channel)
	if !forVotes || s.next.source != infoInScript || !whole && s.link.node.cluster == nil {
		return nil
	}
	err = s.testDirect()
	if s.next.direct {
		s.next.source = infoBeside // which costs the server less
	}
	return err
}

// findMarkers sets the layout, and returns where the marker of each server behind the address is.
func (s *survey) findMarkers(mayWrite bool) ([]protocol.MarkerKey, error) {
	n := s.link.node
	plain := []protocol.MarkerKey{{Key: n.keys.Marker()}}
	switch {
	case n.cluster != nil:
		s.next.layout = slotted
		return s.findClusterMarker()
	case s.old != nil && s.old.shards != nil:
		s.next.layout = s.old.layout
		var keys []protocol.MarkerKey
		for _, known := range s.old.shards {
			keys = append(keys, known.key)
		}
		return keys, nil
	case !mayWrite:
		if s.link.crossSlot.Load() {
			s.next.layout = slotted
		}
		return plain, nil
	}
	s.next.layout = oneKeyspace
	replies, err := s.ask(n.keys.KeyspaceProbe(keyspaceProbes)...)
	if err != nil || protocol.ProvesOneKeyspace(replies) {
		return plain, err
	}
	markers, err := s.findShards()
	switch code, _ := refusalCode(err); {
	case code == "CROSSSLOT" && !n.keys.CanBeSlotted():
		return nil, errStrayBrace
	case code == "CROSSSLOT":
		s.next.layout = slotted
		return plain, nil
	case len(markers) > 1:
		s.next.layout = sharded
	}
	return markers, err
}

func (s *survey) findShards() ([]protocol.MarkerKey, error) {
	space := s.link.node.keys
	var replies []driver.Reply
	for commands := range slices.Chunk(space.ShardProbe(shardProbes), probesAtOnce) {
		some, err := s.ask(commands...)
		if err != nil {
			return nil, err
		}
		replies = append(replies, some...)
	}
	return space.DecodeShardProbe(replies)
}

// peek reads one server, by whatever means it allows.
func (s *survey) peek(key protocol.MarkerKey, mayWrite bool) (protocol.Peek, error) {
	commands := []driver.Command{key.Peek(true)}
	if mayWrite {
		commands = append(commands, s.next.keys.NXProbe(key))
	}
	replies, err := s.ask(commands...)
	if err != nil {
		return protocol.Peek{}, err
	}
	s.next.safeNX = mayWrite && replies[1].Int == 1
	peek, err := protocol.DecodePeek(replies[0])
	if err == nil && peek.Info.Run == "" {
		err = s.peekBeside(key, &peek)
	}
	if err == nil && peek.Info.Role == "slave" {
		err = errReplica
	}
	if eviction := quorum.EvictionOf(peek.Info.Policy); eviction > s.next.eviction {
		s.next.eviction, s.next.policy = eviction, peek.Info.Policy
	}
	s.next.replicated = s.next.replicated || peek.Info.Replicas+peek.Info.Silent > 0
	return peek, err
}

// peekBeside reads INFO with commands of its own, where a script learns too little from it.
func (s *survey) peekBeside(key protocol.MarkerKey, peek *protocol.Peek) error {
	refusal := error(driver.ServerError(peek.InfoRefusal))
	if s.next.layout != sharded { // such a proxy may hang up on a command without a key
		replies, err := s.ask(infoCommands...)
		if err != nil {
			return err
		}
		if refusal = replies[0].Err(); refusal == nil {
			s.next.source = infoBeside
			peek.Info = joinInfo(replies)
			return nil
		}
	}
	if peek.InfoRefusal == "" {
		return nil
	}
	s.next.source = infoHidden
	if !forbidden(refusal) {
		return nil
	}
	// It may evict. Records are the cure, if the user may keep them.
	replies, err := s.ask(driver.Command{"hget", s.next.keys.Records(cmp.Or(key.Key, "?")), ""})
	if err == nil && !forbidden(replies[0].Err()) {
		s.next.eviction = max(s.next.eviction, quorum.EvictsLocks)
	}
	return err
}

var infoCommands = func() (commands []driver.Command) {
	for _, section := range protocol.InfoSections {
		commands = append(commands, driver.Command{"info", section})
	}
	return commands
}()

func joinInfo(replies []driver.Reply) protocol.Info {
	var text strings.Builder
	for _, reply := range replies {
		text.WriteString("\n" + reply.Text)
	}
	return protocol.ParseInfo(text.String())
}

// updateMarker gives the server the marker that the guard wants, and adds it to the view.
func (s *survey) updateMarker(key protocol.MarkerKey, peek protocol.Peek) error {
	sighting := quorum.Sighting{Now: peek.Now, Info: peek.Info, Known: s.known(key), Silence: s.link.guard.silence()}
	if peek.Marker != "" {
		found, err := protocol.ParseMarker(peek.Marker)
		if err != nil {
			return err
		}
		sighting.Found = &found
	}
	if err := s.checkAddress(sighting); err != nil {
		return err
	}
	if sighting.Found == nil && sighting.Known != nil && key.Key != "" {
		replies, err := s.ask(key.WrittenInThisRun())
		if err != nil {
			return err
		}
		sighting.Flushed = replies[0].Err() == nil
	}
	if err := s.findReplicas(key, peek, &sighting); err != nil {
		return err
	}
	marker := s.link.wantedMarker(sighting)
	if key.Key == "" {
		marker.ID = "none " + s.link.addr
	} else if marker.ID == "" || marker.String() != peek.Marker || s.markerNeedsAcks(marker) {
		var err error
		if marker, peek, err = s.writeMarker(key, peek.Marker, marker); err != nil {
			return err
		}
	}
	s.next.shards = append(s.next.shards,
		shard{key: key, text: peek.Marker, marker: marker, info: sighting.Info, now: peek.Now, read: time.Now()})
	return nil
}

// wantedMarker returns the marker that the server must have.
func (l *link) wantedMarker(s quorum.Sighting) protocol.Marker {
	marker := l.node.cfg.Guard.NextMarker(s)
	if l.node.cfg.Acks == AutoAcks {
		marker = quorum.WithReplicas(marker, s)
	}
	return marker
}

// known returns the last marker that the Locker saw under key. On a cluster, another master may have had it.
func (s *survey) known(key protocol.MarkerKey) *protocol.Marker {
	if c := s.link.node.cluster; c != nil {
		return c.knownMarker(key.Key)
	}
	for i := 0; s.old != nil && i < len(s.old.shards); i++ {
		if s.old.shards[i].key == key {
			return &s.old.shards[i].marker
		}
	}
	return nil
}

// writeMarker stores marker in place of the text old, and reads it back.
func (s *survey) writeMarker(key protocol.MarkerKey, old string, marker protocol.Marker) (protocol.Marker, protocol.Peek, error) {
	commands := []driver.Command{key.Replace(old, marker), key.Peek(false)}
	needsAcks := s.markerNeedsAcks(marker)
	if needsAcks {
		commands = append(commands, waitCommand(s.markerAcks(marker), s.batch.waitPatience()))
	}
	replies, err := s.ask(commands...)
	if err != nil {
		return marker, protocol.Peek{}, err
	}
	peek, err := protocol.DecodePeek(replies[1])
	if err = cmp.Or(replies[0].Err(), err); err != nil {
		return marker, peek, err
	}
	// Only the marker that was written is known to be right: any other must be judged afresh.
	stored, err := protocol.ParseMarker(peek.Marker)
	if marker.ID == "" {
		marker.ID, marker.Born = stored.ID, stored.Born
	}
	if replies[0].Int != 1 || err != nil || stored != marker {
		return marker, peek, errChanged
	}
	if !needsAcks {
		return marker, peek, nil
	}
	if err := checkAcks(replies[2], s.markerAcks(marker)); err != nil {
		return marker, peek, err
	}
	marker.Acked = true
	return s.writeMarker(key, peek.Marker, marker)
}

// testDirect finds out whether the address leads straight to the server, once for each run of it.
func (s *survey) testDirect() error {
	run := s.next.shards[0].info.Run
	if run == "" || s.link.tested.Swap(run) == run {
		s.next.direct = s.old != nil && s.old.direct
		return nil
	}
	// A proxy may hang up on this. The survey then runs again, without it.
	replies, err := s.ask(infoCommands[0])
	if err == nil {
		s.next.direct = joinInfo(replies).Run == run
	}
	return err
}

// announce tells others what has changed.
func (s *survey) announce() {
	n := s.link.node
	for i := range s.next.shards {
		next, known := &s.next.shards[i], s.known(s.next.shards[i].key)
		if known != nil && known.Replicas > 0 && next.marker.Replicas == 0 && s.cfg.Acks == AutoAcks {
			n.notify(s.link.addr, errNoReplicas)
		}
		if known != nil && known.Run != next.marker.Run {
			s.link.redial(s.born) // older connections may lead to the server that this one has replaced
		}
		if n.cluster != nil {
			n.cluster.rememberMarker(next.key.Key, next.marker)
		}
		if n.cfg.OnMarker != nil {
			n.cfg.OnMarker(n.cfg.Index, next.marker)
		}
		s.link.guard.confirm(&s.next, i, next.now, s.asked, next.read)
	}
}
