package main

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

const (
	slowLatency = nodeTimeout / 4
	oddClock    = 500 * time.Millisecond
	// Two nodes that are each wrongClock off can differ by the default quarantine, and then a fence can fall.
	wrongClock = quorum.DefaultQuarantine / 2
)

// exam is the doctor's check of one server.
type exam struct {
	findings
	*doctor
	name      string
	server    *vote.Server // nil if there is nothing to ask
	inCluster bool

	reached bool
	info    map[string]string // INFO's fields; empty if it is hidden
	// What the library's link has found out. state is nil if the server cannot vote.
	state *quorum.NodeState
	link  node.Facts

	recovered bool // it is trusted for every lock
	copied    bool // it has been given the other nodes' long keys
}

func (e *exam) unreachable(err error) {
	e.fact("reachable", "no")
	e.hazard("%s: check the server, its address and the credentials", reason(err))
}

func (e *exam) listedTwice(twin string) {
	e.hazard("this is the same server as %s, and may vote only once: list each server once", twin)
}

func (e *exam) sameServer(other *exam) bool {
	return e.state != nil && other.state != nil && e.state.Marker.SameServer(&other.state.Marker)
}

// inScript runs a command as most of the library's do, which also takes it through a proxy that would refuse it.
func (e *exam) inScript(key string, command ...string) (driver.Reply, error) {
	return e.server.Do(e.call, append([]string{"eval", "return redis.call(unpack(ARGV))", "1", key}, command...)...)
}

// examine takes the steps in order, until one says that the rest would tell nothing.
func (e *exam) examine() {
	if !e.reach() {
		return
	}
	var cannotVote error
	if e.state, cannotVote = e.server.State(e.call); cannotVote == nil {
		e.link, _ = e.server.Facts()
	}
	e.readInfo()
	if !e.judgeRole() {
		return
	}
	e.judgeClock()
	e.judgeRights()
	if cannotVote != nil {
		if len(e.hazards) == 0 {
			e.hazard("it cannot vote: %s", reason(cannotVote))
		}
		return
	}
	e.judgeIdentity()
	e.judgeEviction()
	e.judgeKeyspace()
	e.judgeReplicas()
}

// reach takes the best of three round trips, as the first includes connecting.
func (e *exam) reach() bool {
	latency := examTimeout
	for range 3 {
		sent := time.Now()
		// Locking needs no right to PING, and a refusal is an answer too.
		if _, err := e.server.Do(e.call, "ping"); err != nil && !strings.Contains(strings.ToLower(err.Error()), "'ping'") {
			e.unreachable(err)
			return false
		}
		latency = min(latency, time.Since(sent))
	}
	e.reached = true
	e.fact("reachable", "yes")
	e.fact("latency", "%v", latency.Round(time.Microsecond))
	if latency > slowLatency {
		e.warn("it is slow, and an answer that takes over %v may not count: use a closer server", nodeTimeout)
	}
	return true
}

func (e *exam) readInfo() {
	reply, err := e.inScript(e.server.Key, "info")
	if err != nil || !strings.Contains(reply.Text, "run_id:") {
		if beside, err := e.server.Do(e.call, "info"); err == nil {
			reply = beside
		}
	}
	e.info = map[string]string{}
	for text := range strings.Lines(reply.Text) {
		if field, value, ok := strings.Cut(strings.TrimSpace(text), ":"); ok {
			e.info[field] = value
		}
	}
	for _, product := range []string{"Valkey", "Kvrocks", "Dragonfly", "Redis"} {
		if version := e.info[strings.ToLower(product)+"_version"]; version != "" {
			e.fact("version", "%s %s", product, version)
			return
		}
	}
	e.fact("version", "unknown")
}

// judgeRole reports whether the address is of a kind that can keep locks.
func (e *exam) judgeRole() bool {
	switch mode := cmp.Or(e.info["server_mode"], e.info["redis_mode"]); {
	case mode == "sentinel":
		e.hazard("this is a Sentinel: write redis+sentinel://%s?master_name=NAME", e.name)
	case mode == "cluster" && !e.inCluster && e.hasPeers():
		e.hazard("this is one node of a cluster: write redis+cluster://%s, as the only server", e.name)
	case e.info["role"] == "slave":
		e.fact("role", "replica")
		e.hazard("a replica cannot keep locks: use its master, %s:%s", e.info["master_host"], e.info["master_port"])
	case e.info["role"] == "":
		e.fact("role", "unknown")
	default:
		e.fact("role", "%s, replicas: %s", e.info["role"], cmp.Or(e.info["connected_slaves"], "0"))
	}
	return len(e.hazards) == 0
}

// hasPeers reports whether other masters serve some of the cluster's slots.
func (e *exam) hasPeers() bool {
	reply, err := e.server.Do(e.call, "cluster", "info")
	return err == nil && !strings.Contains(reply.Text, "cluster_size:1\r")
}

func (e *exam) judgeClock() {
	sent := time.Now()
	reply, err := e.inScript(e.server.Key, "time")
	doubt := time.Since(sent) / 2
	seconds, unreadable := strconv.ParseInt(reply.Item(0).Text, 10, 64)
	micros, _ := strconv.ParseInt(reply.Item(1).Text, 10, 64)
	if err != nil || unreadable != nil {
		e.fact("clock offset", "unknown") // judgeRights says why
		return
	}
	offset := time.Unix(seconds, micros*1000).Sub(sent.Add(doubt))
	e.fact("clock offset", "%v", offset.Round(100*time.Microsecond))
	const advice = "its clock and this host's disagree; correcting it can expire locks early, " +
		"and after a loss of data a fence can fall: keep both synchronized"
	if certain := offset.Abs() - doubt; certain > wrongClock {
		e.hazard(advice)
	} else if certain > oddClock {
		e.warn(advice)
	}
}
