package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// replicaCheck is how often a busy link asks whether its master has replicas.
	replicaCheck = 400 * time.Millisecond
	// replicaGrace is how long acknowledgements stay required after a master's last replica has gone: it may have
	// been promoted, and this client not told yet. A lease with the default TTL outlasts it.
	replicaGrace = 5 * time.Second
	// blindProbe is how long a WAIT gives a replica to show itself where INFO is not allowed.
	blindProbe = 20 * time.Millisecond
)

// errAckNeeded makes an op go again, now that more is known about the replicas.
var errAckNeeded = errors.New("the write was sent without waiting for a replica")

// acks makes a yes depend on replicas having the write. WAIT is only true to the writes of its own connection, so it
// ends each batch's pipeline.
type acks struct {
	fixed int // Config.Acks

	mu      sync.Mutex // guards the rest, which serves AutoAcks
	known   bool
	wanted  bool
	blind   bool      // INFO is not allowed
	probing bool      // a probe is in flight
	history string    // the master's replication id, which a promotion changes
	reign   int       // counts the changes of history
	checked time.Time // zero forces a check
	missing time.Time // since when a wanted replica has been gone
}

// ackRequest is what one batch asked.
type ackRequest struct {
	need, reign int
	wait, info  *redis.Cmd
}

// possible reports whether a yes may need acknowledgement, in which case a grant message is no vote.
func (a *acks) possible() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.fixed > 0 || a.fixed == AutoAcks && (a.wanted || !a.known)
}

// request adds its commands to a batch.
func (a *acks) request(b *batch, timeout time.Duration, vouches bool) (req ackRequest) {
	if a.fixed == 0 || !vouches {
		return req
	}
	req.need = a.fixed
	patience := timeout / 2 // the reply must still arrive in time
	if a.fixed == AutoAcks {
		a.mu.Lock()
		defer a.mu.Unlock()
		if req.need, req.reign = 0, a.reign; a.wanted {
			req.need = 1
		}
		if a.wanted && !a.missing.IsZero() {
			// Leases have little time left when the grace ends, so no WAIT goes on beyond it.
			patience = min(patience, max(replicaGrace-time.Since(a.missing), blindProbe))
		}
		switch {
		case a.known && time.Since(a.checked) < replicaCheck:
		case !a.blind:
			req.info = redis.NewCmd(b.ctx, "info", "replication")
		case !a.known:
			req.need, patience = 1, min(patience, blindProbe)
		case !a.wanted && !a.probing && !b.link.node.closed.Load():
			a.probing, a.checked = true, time.Now()
			b.link.aside(func() { a.probe(b.link, timeout) })
		}
	}
	if req.need > 0 {
		req.wait = redis.NewCmd(b.ctx, "wait", req.need, max(patience.Milliseconds(), 1))
		b.cmds = append(b.cmds, req.wait)
	}
	if req.info != nil {
		b.cmds = append(b.cmds, req.info)
	}
	return req
}

// probe looks for a new replica without INFO. It goes beside the batches, as a WAIT that finds none blocks until the
// server's next tick, up to 100 ms.
func (a *acks) probe(l *link, timeout time.Duration) {
	wait := redis.NewCmd(l.node.ctx, "wait", 1, blindProbe.Milliseconds())
	l.server.Exec(l.node.ctx, timeout, []redis.Cmder{wait})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.probing = false
	if n, _ := wait.Int(); n > 0 {
		a.saw(true)
	}
}

// judge takes back every yes that lacks its acknowledgements.
func (a *acks) judge(b *batch, req ackRequest) {
	if a.fixed == 0 {
		return
	}
	got, need := 0, a.fixed
	var err error
	if req.wait != nil {
		got, err = req.wait.Int()
	}
	if a.fixed == AutoAcks {
		served := slices.ContainsFunc(b.results, func(r result) bool { return r.Verdict != Pending })
		need = a.learn(req, got, served && b.fault == nil)
	}
	switch {
	case got >= need:
		return
	case b.fault != nil:
		err = b.fault
	case req.wait == nil:
		err = errAckNeeded
	case err != nil:
		err = fmt.Errorf("%w: %w", errAckCheck, err)
	default:
		err = fmt.Errorf("%w: %d of %d", errNoAck, got, need)
	}
	for i := range b.results {
		if r := &b.results[i]; r.Verdict == Yes && r.err == nil && r.op.Kind.vouches() {
			r.err = err
		}
	}
}

// learn updates what is known of the replicas from one batch, and returns the acknowledgements that it needs.
func (a *acks) learn(req ackRequest, got int, served bool) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case req.reign != a.reign && req.need > 0:
		// It may have run on the old master, which a new one without replicas must not excuse.
		return req.need
	case !served:
		a.checked = time.Time{} // the next answer may come from a new master
	case req.reign != a.reign: // what it saw is out of date
	case req.info != nil:
		a.readInfo(req.info)
	case req.wait != nil && (a.blind || got > 0):
		a.saw(got > 0)
	}
	if req.wait != nil && got == 0 && a.wanted {
		a.checked = time.Time{}
	}
	if a.wanted || !a.known {
		return 1
	}
	return 0
}

func (a *acks) readInfo(cmd *redis.Cmd) {
	info, err := cmd.Text()
	if err != nil {
		a.blind = !passing(err)
		return
	}
	_, history, _ := strings.Cut(info, "master_replid:")
	if history, _, _ = strings.Cut(history, "\n"); history != a.history {
		a.history, a.reign, a.wanted = history, a.reign+1, false
	}
	a.saw(strings.Contains(info, "state=online"))
}

func (a *acks) saw(replica bool) {
	now := time.Now()
	a.known, a.checked = true, now
	switch {
	case replica:
		a.wanted, a.missing = true, time.Time{}
	case a.missing.IsZero():
		a.missing = now
	case now.Sub(a.missing) >= replicaGrace:
		a.wanted = false
	}
}
