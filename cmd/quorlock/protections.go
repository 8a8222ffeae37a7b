package main

import (
	"cmp"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// These steps of an exam put into words what the library's link has found, and which protection is missing because of it.

func (e *exam) judgeIdentity() {
	if e.link.Info.Run != "" {
		return
	}
	cause, cure := "it shows no run_id", "turn persistence and automatic failover off, or use a server that shows one"
	if e.link.InfoHidden {
		cause, cure = "INFO is not available", "allow +info"
	}
	// A single server's replicas acknowledge each lock, so only a quorum's node loses some in every failover.
	if e.isQuorum() {
		e.hazard("%s, so a failover or a restart from a snapshot goes unnoticed and can admit a second holder: %s", cause, cure)
	} else {
		e.warn("%s, so a failover or a restart from a snapshot starts no quarantine: %s", cause, cure)
	}
}

func (e *exam) judgeEviction() {
	const cure = "set maxmemory-policy to noeviction or a volatile-* policy"
	policy := cmp.Or(e.link.Policy, e.link.Info.Policy, e.info["maxmemory_policy"])
	switch {
	case policy == "":
		e.fact("eviction", "unknown")
		e.warn("it hides its eviction policy, and allkeys-* would admit a second holder unnoticed: make sure that it is not that")
	case e.link.Eviction == quorum.EvictsAnything && e.allowEviction:
		e.fact("eviction", "%s, allowed", policy)
		e.warn("it can evict a held lock, which admits a second holder: %s", cure)
	case e.link.Eviction == quorum.EvictsAnything:
		e.fact("eviction", "%s", policy)
		e.hazard("it could evict a held lock, so it grants none: %s, or accept that with --allow-eviction", cure)
	case e.link.Eviction == quorum.EvictsLocks:
		e.fact("eviction", "%s; an evicted lock is restored from its record", policy)
	case quorum.EvictionOf(policy) == quorum.EvictsAnything:
		e.fact("eviction", "%s, no maxmemory", policy)
		e.warn("it will grant no lock if maxmemory is ever set: %s", cure)
	default:
		e.fact("eviction", "%s", policy)
	}
}

func (e *exam) judgeKeyspace() {
	switch {
	case e.link.OneKeyspace:
		e.fact("keyspace", "one")
	case e.inCluster:
		e.fact("keyspace", "a master of a cluster")
	case e.link.Slotted:
		e.fact("keyspace", "in slots: it answers CROSSSLOT")
		e.warn("if there are several shards behind this address, a restart or a failover is noticed on only one: " +
			"use redis+cluster:// if the service offers it")
	default:
		e.fact("keyspace", "%d servers behind a proxy that shards", e.link.Shards)
		e.warn("through such a proxy, locks cannot be listed or wait for replicas, and a key that it moves to another " +
			"server admits a second holder: connect to a server directly")
	}
	if e.isQuorum() && !e.link.OneKeyspace {
		e.warn("its long locks cannot be copied to a node that restarts: use a server with one keyspace")
	}
}

func (e *exam) judgeReplicas() {
	switch replicated := e.link.Info.Replicas+e.link.Info.Silent > 0; {
	case e.isQuorum():
	case e.link.Acks > 0:
		e.fact("replica acks", "%d", e.link.Acks)
	case replicated && e.replicaAcks.given:
		e.fact("replica acks", "off")
		e.warn("a failover can lose a lock that outlasts the quarantine, such as a minimum hold: leave --replica-acks out")
	default:
		e.fact("replica acks", "none needed")
	}
}

// judgeRecovery reads the server's state again, as the trial or a copy may have changed it.
func (e *exam) judgeRecovery() {
	if e.state == nil {
		return
	}
	state, err := e.server.State(e.call)
	if err != nil {
		e.hazard("it cannot vote: %s", reason(err))
		return
	}
	guard := e.nodes.Guard()
	recovering := node.Recovering(guard, state, quorum.Term{Acquire: true, TTL: defaultTTL, KeyLife: defaultTTL})
	switch {
	case guard.Quarantine == 0:
		e.fact("quarantine", "off")
		e.warn("if it loses its data it can admit a second holder: leave --quarantine above 0")
	case recovering != nil:
		e.fact("quarantine", "yes")
		e.warn("it is %s", plain(recovering))
	case guard.NeedsCopy(&state.Marker):
		e.fact("quarantine", "over, but it is still blank")
		e.warn("too few of the other nodes could be read to copy all long locks to it: bring them up, and run doctor again")
	default:
		e.fact("quarantine", "no")
		e.recovered = true
		e.copied = state.Marker.Copy == protocol.Copied
	}
}
