package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

const (
	examTimeout = 3 * time.Second        // for each step
	slowLatency = 250 * time.Millisecond // a quarter of the time that a Locker waits for an answer
	oddClock    = 500 * time.Millisecond
	// Two nodes that are each wrongClock off can differ by the default quarantine, and then a fence can fall.
	wrongClock = defaultTTL / 2
)

// exam is the doctor's check of one server.
type exam struct {
	name   string
	client *redis.Client // nil if there is nothing to ask
	keys   protocol.Keyspace
	key    string // for the probe
	quorum bool

	reached    bool
	run        string    // its run_id, or ""
	now        time.Time // by its clock, or zero
	replicated bool
	marker     *quorum.NodeState
	markerRead bool

	facts, hazards, warnings []string
}

func line(label, format string, args []any) string {
	return fmt.Sprintf("%-12s %s", label, escape(fmt.Sprintf(format, args...)))
}

func (e *exam) fact(label, format string, args ...any) {
	e.facts = append(e.facts, line(label, format, args))
}
func (e *exam) hazard(format string, args ...any) {
	e.hazards = append(e.hazards, line("HAZARD", format, args))
}
func (e *exam) warn(format string, args ...any) {
	e.warnings = append(e.warnings, line("warning", format, args))
}

func (e *exam) unreachable(err error) {
	e.fact("reachable", "no")
	e.hazard("%v: check the server, its address and the credentials", node.Presentable(err))
}

// examine takes the steps in order, until one says that the rest would tell nothing.
func (e *exam) examine(ctx context.Context) {
	for _, step := range []func(context.Context) bool{e.reach, e.readInfo, e.readClock, e.tryCommands, e.readMarker} {
		ctx, cancel := context.WithTimeout(ctx, examTimeout)
		proceed := step(ctx)
		cancel()
		if !proceed {
			return
		}
	}
}

// reach takes the best of three round trips, as the first includes connecting.
func (e *exam) reach(ctx context.Context) bool {
	latency := examTimeout
	for range 3 {
		sent := time.Now()
		// Locking needs no right to PING, and a refusal is an answer too.
		if err := e.client.Ping(ctx).Err(); err != nil && !strings.Contains(err.Error(), "'ping'") {
			e.unreachable(err)
			return false
		}
		latency = min(latency, time.Since(sent))
	}
	e.reached = true
	e.fact("reachable", "yes")
	e.fact("latency", "%v", latency.Round(time.Microsecond))
	if latency > slowLatency {
		e.warn("it is slow, and an answer that takes over 1s does not count: use a closer server")
	}
	return true
}

func (e *exam) readInfo(ctx context.Context) bool {
	info := e.client.InfoMap(ctx)
	server := info.Val()["Server"]
	if info.Err() != nil || server == nil {
		for _, label := range []string{"version", "role", "eviction"} {
			e.fact(label, "unknown")
		}
		lost := "a replica is noticed only if it answers WAIT promptly"
		if e.quorum {
			lost = "a restart from an old snapshot goes unnoticed"
		}
		e.warn("INFO is not available, so eviction cannot be checked and %s: allow +info", lost)
		return true
	}
	e.run = server["run_id"]
	if version := server["valkey_version"]; version != "" {
		e.fact("version", "Valkey %s", version)
	} else {
		e.fact("version", "Redis %s", server["redis_version"])
	}
	switch mode := cmp.Or(server["server_mode"], server["redis_mode"]); {
	case mode == "sentinel":
		e.hazard("this is a Sentinel: write redis+sentinel://%s?master_name=NAME", e.name)
		return false
	case mode == "cluster" && !e.keys.Slotted:
		e.hazard("this is one node of a cluster: write redis+cluster://%s, as the only server", e.name)
		return false
	}
	e.judgeEviction(info.Val()["Memory"])
	return e.judgeRole(info.Val()["Replication"])
}

func (e *exam) judgeEviction(memory map[string]string) {
	policy, limit := memory["maxmemory_policy"], memory["maxmemory"]
	switch {
	case policy == "" || policy == "noeviction":
		e.fact("eviction", "%s", cmp.Or(policy, "unknown"))
	case limit == "0":
		e.fact("eviction", "%s, no maxmemory", policy)
		e.warn("it will evict held locks if maxmemory is ever set: set maxmemory-policy to noeviction")
	default:
		e.fact("eviction", "%s, maxmemory %s", policy, cmp.Or(memory["maxmemory_human"], "unknown"))
		e.hazard("it can evict a held lock, which admits a second holder: set maxmemory-policy to noeviction")
	}
}

func (e *exam) judgeRole(replication map[string]string) bool {
	if replication["role"] == "slave" {
		e.fact("role", "replica")
		e.hazard("a replica cannot keep locks: use its master, %s:%s", replication["master_host"], replication["master_port"])
		return false
	}
	replicas := cmp.Or(replication["connected_slaves"], "0")
	e.replicated = replicas != "0"
	e.fact("role", "%s, replicas: %s", cmp.Or(replication["role"], "unknown"), replicas)
	return true
}

func (e *exam) readClock(ctx context.Context) bool {
	sent := time.Now()
	now, err := e.client.Time(ctx).Result()
	if err != nil {
		e.fact("clock offset", "unknown") // tryCommands says why
		return true
	}
	e.now = now
	doubt := time.Since(sent) / 2
	offset := now.Sub(sent.Add(doubt))
	e.fact("clock offset", "%v", offset.Round(100*time.Microsecond))
	const advice = "its clock and this host's disagree; correcting it can expire locks early, " +
		"and after a loss of data a fence can fall: keep both synchronized"
	if certain := offset.Abs() - doubt; certain > wrongClock {
		e.hazard(advice)
	} else if certain > oddClock {
		e.warn(advice)
	}
	return true
}

func (e *exam) tryCommands(ctx context.Context) bool {
	denied := map[Need][]string{}
	var all []string
	var failure error
	for _, r := range probe(e.keys, ctx, e.client, e.key) {
		switch {
		case r.Need == NeedAcks && e.quorum:
			continue
		case r.Need == NeedLock && !redis.HasErrorPrefix(r.Err, "NOPERM"):
			failure = cmp.Or(failure, fmt.Errorf("%s fails: %w", r.Command, r.Err))
		default:
			denied[r.Need] = append(denied[r.Need], "+"+strings.ToLower(r.Command))
		}
		all = append(all, r.Command)
	}
	if all == nil {
		e.fact("permissions", "ok")
	} else {
		e.fact("permissions", "refused: %s", strings.Join(all, " "))
	}
	if failure != nil {
		e.hazard("locking needs a master that takes writes and scripts, and %v", failure)
	}
	if rules := denied[NeedLock]; rules != nil {
		e.hazard("locking needs rights that this user lacks: allow %s on ~%s*", strings.Join(rules, " "), e.keys.Prefix)
	}
	if rules := denied[NeedWakeUp]; rules != nil {
		e.warn("waiters may have to poll, and a dead one can delay the rest: allow %s on &%s*",
			strings.Join(rules, " "), e.keys.Prefix)
	}
	if denied[NeedAcks] != nil && e.replicated {
		e.hazard("no lock can be confirmed by the replicas: allow +wait")
	} else if denied[NeedAcks] != nil {
		e.warn("locking will fail once this master has a replica: allow +wait")
	}
	return failure == nil && denied[NeedLock] == nil
}

func (e *exam) readMarker(ctx context.Context) bool {
	if !e.quorum {
		e.fact("quarantine", "only a quorum has one")
		return true
	}
	var err error
	if e.marker, err = peekMarker(e.keys, ctx, e.client, e.now, e.run); err != nil {
		e.hazard("%v", err)
	}
	e.markerRead = err == nil
	return true
}

func (e *exam) sameServer(other *exam) bool {
	return e.name == other.name || e.run != "" && e.run == other.run ||
		e.marker != nil && other.marker != nil && e.marker.Marker.SameServer(&other.marker.Marker)
}
