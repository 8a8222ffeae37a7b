package main

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
)

// use is what a command is needed for.
type use uint8

const (
	forLocking use = iota
	forRecords
	forListing
	forWaking
	forReplicas
)

// trial is a command in a form that leaves nothing behind.
type trial struct {
	use      use
	inScript bool
	words    []string
}

// trials returns the library's commands, apart from INFO and SUBSCRIBE. key does not exist. One lock uses only a few of
// them, and a missing right would otherwise show only under contention or after a restart.
func trials(key, channel string) []trial {
	var all []trial
	add := func(u use, inScript bool, commands ...string) {
		for _, command := range commands {
			words := strings.Fields(command)
			for i, word := range words {
				if text, ok := map[string]string{"KEY": key, "CHANNEL": channel}[word]; ok {
					words[i] = text
				}
			}
			all = append(all, trial{u, inScript, words})
		}
	}
	add(forLocking, false, "eval return 1 KEY", "evalsha "+strings.Repeat("0", 40)+" 1 KEY")
	add(forLocking, true, "time", "get KEY", "mget KEY", "exists KEY", "type KEY", "pttl KEY", "set KEY x xx",
		"pexpire KEY 1", "zadd KEY xx 0 x", "zrem KEY x", "zrange KEY 0 0", "zrangebyscore KEY 0 0", "zscore KEY x", "zcount KEY 0 0")
	add(forRecords, true, "hset KEY x x x", "hmget KEY x", "hget KEY x", "hdel KEY x", "hrandfield KEY 1 withvalues")
	add(forLocking, true, "del KEY") // after the only trial that writes
	add(forRecords, false, "hscan KEY 0")
	add(forListing, true, "getrange KEY 0 0")
	add(forListing, false, "scan 0 count 1")
	add(forWaking, true, "publish CHANNEL x", "pubsub numsub CHANNEL")
	add(forReplicas, false, "wait 1 1")
	return all
}

// applies reports whether the library would send t to this server.
func (e *exam) applies(t trial) bool {
	sharded := e.link.Shards > 1
	switch t.use {
	case forReplicas:
		return !e.isQuorum() && !sharded && (!e.replicaAcks.given || e.replicaAcks.value > 0)
	case forListing:
		return !sharded
	default:
		return true
	}
}

// try sends t. It returns nil if the server would run that command.
func (e *exam) try(t trial, key string) (err error) {
	if t.inScript {
		_, err = e.inScript(key, t.words...)
	} else {
		_, err = e.server.Do(e.call, t.words...)
	}
	// EVALSHA names no script, and HSET has a field without a value, as it has no form that does nothing.
	if err != nil && (strings.Contains(err.Error(), "NOSCRIPT") || strings.Contains(err.Error(), "number of arg")) {
		return nil
	}
	return err
}

// refusals returns the commands that the server does not run, as ACL rules by their use. It stops at a failure to lock
// that no right would cure.
func (e *exam) refusals() (map[use]string, error) {
	key := e.server.Key + ":probe:" + rand.Text()
	refused := map[use]string{}
	for _, t := range trials(key, e.prefix+"__quorlock__:wake:probe") {
		if !e.applies(t) {
			continue
		}
		err := e.try(t, key)
		if err != nil && t.use == forLocking && errs.Passing(err) {
			return nil, err
		}
		if err != nil {
			refused[t.use] += " +" + t.words[0]
		}
		if err != nil && t.words[0] == "eval" { // the rest would only fail with it
			return refused, nil
		}
	}
	ctx, cancel := context.WithTimeout(e.call.Ctx, examTimeout)
	defer cancel()
	if e.server.TrySubscribe(ctx) != nil {
		refused[forWaking] += " +subscribe"
	}
	return refused, nil
}

func (e *exam) judgeRights() {
	refused, err := e.refusals()
	switch {
	case err != nil:
		e.hazard("locking needs a master that takes writes and scripts: %s", reason(err))
	case len(refused) == 0:
		e.fact("permissions", "ok")
	default:
		e.fact("permissions", "some are missing")
	}
	if rules := refused[forLocking]; rules != "" {
		e.hazard("locking needs rights that this user lacks: allow%s on ~%s*", rules, e.prefix)
	}
	if rules := refused[forRecords]; rules != "" && e.link.Eviction == quorum.EvictsLocks {
		e.hazard("locking on a server that evicts needs records: allow%s", rules)
	} else if rules != "" {
		e.warn("a lock that outlasts the quarantine needs records, and so does the copy to a restarted node: allow%s", rules)
	}
	if rules := refused[forListing]; rules != "" {
		e.warn("locks cannot be listed: allow%s", rules)
	}
	if rules := refused[forWaking]; rules != "" {
		e.warn("waiters may have to poll, and a dead one can delay the rest: allow%s on &%s*", rules, e.prefix)
	}
	if refused[forReplicas] != "" && (e.state == nil || e.link.Acks > 0) {
		e.hazard("no lock can be confirmed by the replicas: allow +wait, or do without by --replica-acks 0")
	} else if refused[forReplicas] != "" {
		e.warn("locking will fail once this master has a replica: allow +wait")
	}
}
