package node

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// layout is how the keys behind an address are spread.
type layout uint8

const (
	unknownLayout layout = iota
	oneKeyspace          // one server has them all, so that names can share a script
	slotted              // a script's keys must be in one cluster slot
	sharded              // a proxy sends each script to the server of its first key
)

// infoSource is where a server's INFO can be read.
type infoSource uint8

const (
	infoInScript infoSource = iota
	infoBeside              // by commands of their own
	infoHidden
)

// viewKind is what a view is good for.
type viewKind uint8

const (
	noView       viewKind = iota
	viewForReads          // and for releases; finding it out writes nothing
	viewForVotes          // it has the markers, and nothing has contradicted it
)

func (op *Op) viewNeeded() viewKind {
	switch {
	case op.needsState() || op.Kind == Force || op.Kind == Copy:
		return viewForVotes
	case op.Kind == Raw:
		return noView
	}
	return viewForReads
}

// has returns what v, the link's view, is good for.
func (g *guard) has(v *view) viewKind {
	switch fresh := g.fresh.Load(); {
	case v == nil, v.shards == nil && !fresh:
		return noView
	case v.shards == nil, !fresh:
		return viewForReads
	}
	return viewForVotes
}

// view is what a survey found out about a server. It never changes: another survey replaces it.
type view struct {
	layout   layout
	keys     protocol.Keyspace
	source   infoSource
	eviction quorum.Eviction
	policy   string
	// direct is true if INFO shows the same run of the server to commands as to scripts.
	direct bool
	// safeNX is true if SET NX is known to spare the key of readers.
	safeNX bool
	// replicated is true if the server has any replica, even one that does not count yet.
	replicated bool
	// departed is when the master was first found to have lost the latest replica that it did, or zero.
	departed time.Time
	shards   []shard // one, unless the layout is sharded; none if only reads are to be sent
	settings string  // for the script
}

// shard is one server's part of a view.
type shard struct {
	key    protocol.MarkerKey
	text   string // of the marker
	marker protocol.Marker
	info   protocol.Info
	now    protocol.Millis // when it was read, by its clock
	read   time.Time       // no earlier than that, by ours
}

func (v *view) evicts() bool { return v.eviction != quorum.EvictsNothing }

// replicas returns the marker that counts the most replicas.
func (v *view) replicas() *shard {
	most := &v.shards[0]
	for i := range v.shards {
		if v.shards[i].marker.Replicas > most.marker.Replicas {
			most = &v.shards[i]
		}
	}
	return most
}

// guard is a link's side of the restart guard: it owns what the Locker knows of the server.
type guard struct {
	link  *link
	view  atomic.Pointer[view]
	fresh atomic.Bool // nothing has contradicted the view

	mu        sync.Mutex // orders changes of the above, and guards the rest
	confirmed time.Time  // when the server was last found to match the view
	refused   time.Time  // when it last refused a survey
	clocks    []clockReading
	jumped    time.Time // when a clock was last seen to have jumped
	state     *quorum.NodeState
	stated    time.Time // when state was worked out
}

// clockReading is a server's time, and ours when we asked for it.
type clockReading struct {
	now   protocol.Millis
	asked time.Time
}

// install replaces the view old. It fails if another survey has done so meanwhile, as that one may know more.
func (g *guard) install(old, next *view) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.view.Load() != old {
		return false
	}
	// The readings outlive a marker: a jump ages the new one, and would end its quarantine early.
	if len(g.clocks) != len(next.shards) {
		g.clocks = make([]clockReading, len(next.shards))
	}
	g.confirmed = time.Now()
	g.state = nil
	g.view.Store(next)
	g.fresh.Store(true)
	return true
}

// contradict records that the server no longer matches v.
func (g *guard) contradict(v *view) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.view.Load() == v {
		g.fresh.Store(false)
	}
}

// silence returns the time since the server was last found to match the view, or refused a survey.
func (g *guard) silence() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(later(g.confirmed, g.refused))
}

// noteRefusal records that the server has refused a survey. One that loads its data does so for a while after its start,
// and holders need their whole quarantine after that to reclaim.
func (g *guard) noteRefusal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refused = time.Now()
}

// confirm records that shard i still matched v at its time now, and looks for a jump of that clock. The request left at
// asked, which is zero for a message.
func (g *guard) confirm(v *view, i int, now protocol.Millis, asked, replied time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.view.Load() != v {
		return
	}
	g.confirmed = later(g.confirmed, asked)
	last := g.clocks[i]
	jumped := last.now != 0 && quorum.Jumped(time.Duration(now-last.now)*time.Millisecond, replied.Sub(last.asked))
	if jumped {
		g.jumped = replied
		g.state = nil
	}
	if !asked.IsZero() && (jumped || asked.After(last.asked)) {
		g.clocks[i] = clockReading{now, asked}
	}
}

// stateLife is how long one NodeState serves. An old one only understates how long a node has recovered for.
const stateLife = 5 * time.Millisecond

// stateOf returns the server's state as v has it, no later than now.
func (g *guard) stateOf(v *view, now time.Time) *quorum.NodeState {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := g.view.Load() == v
	if age := now.Sub(g.stated); current && g.state != nil && age >= 0 && age < stateLife {
		return g.state
	}
	var least *quorum.NodeState
	for i := range v.shards {
		s := &v.shards[i]
		state := &quorum.NodeState{
			Marker: s.marker, Key: s.key, OneKeyspace: v.layout == oneKeyspace,
			Age: quorum.MarkerAge(s.marker, s.now) + quorum.AtLeast(max(now.Sub(s.read), 0)),
		}
		g.addJump(state, now)
		if least != nil {
			state = g.link.node.cfg.Guard.LeastTrusted(least, state)
		}
		least = state
	}
	if current {
		g.state, g.stated = least, now
	}
	return least
}

// withJump returns state, or a copy of it that has a jump which was seen since.
func (g *guard) withJump(state *quorum.NodeState) *quorum.NodeState {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.jumped.IsZero() {
		return state
	}
	jumped := *state
	g.addJump(&jumped, time.Now())
	return &jumped
}

func (g *guard) addJump(state *quorum.NodeState, now time.Time) {
	if !g.jumped.IsZero() {
		state.SinceJump = quorum.AtLeast(max(now.Sub(g.jumped), 0))
		state.Jumped = state.SinceJump < g.link.node.cfg.Guard.Quarantine
	}
}
