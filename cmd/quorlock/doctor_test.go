//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

const safeToRestart = "safe to restart the next node"

func (c cli) doctor(code int, flags ...string) string {
	c.t.Helper()
	return c.expect(code, append([]string{"doctor"}, flags...)...).stdout.String()
}

// userWith returns a cli for a user who has all rights, changed by rules.
func userWith(t *testing.T, s *rig.Server, rules ...any) cli {
	s.Do(append([]any{"acl", "setuser", "app", "reset", "on", ">pw", "~*", "allchannels", "+@all"}, rules...)...)
	return cliFor(t, "redis://app:pw@"+s.Addr())
}

func TestDoctorPassesHealthyServersAndLeavesNoLock(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		report := c.doctor(0)
		for _, fact := range []string{
			"reachable +yes", `latency +\d`, `version +\w+ \d`, "role +master", "eviction +noeviction",
			`clock offset +-?\d`, "permissions +ok", `quarantine +\w`,
		} {
			assert.Len(t, regexp.MustCompile(fact).FindAllString(report, -1), len(fleet.Servers), fact)
		}
		assert.Contains(t, report, "locked, fenced, renewed and released")
		assert.Contains(t, report, "\n0 hazards, 0 warnings")
		assert.Equal(t, len(fleet.Servers) > 1, strings.Contains(report, safeToRestart))
		assert.Empty(t, fleet.Keys(""))
	})
}

func TestDoctorJudgesEvictionAndMemory(t *testing.T) {
	fleet, c := onOne(t, "--maxmemory-policy", "allkeys-lru")
	assert.Regexp(t, "warning .*noeviction", c.doctor(0))
	fleet.Servers[0].Do("config", "set", "maxmemory", "1gb")
	assert.Regexp(t, "HAZARD .*noeviction.*--allow-eviction", c.doctor(exitFailure))
	assert.Regexp(t, "(?s)locked, fenced.*warning +it can evict a held lock", c.doctor(0, "--allow-eviction"))
	fleet.Servers[0].Do("config", "set", "maxmemory-policy", "volatile-lru")
	assert.Regexp(t, "(?s)restored from its record.*0 warnings", c.doctor(0))
	assert.Regexp(t, `HAZARD .*allow \+hset`, userWith(t, fleet.Servers[0], "-hset").doctor(exitFailure))
	fleet.Servers[0].Do("config", "set", "maxmemory-policy", "noeviction")
	c.doctor(0)
	fleet.Servers[0].Do("config", "set", "maxmemory", "1")
	assert.Regexp(t, "HAZARD .*OOM", c.doctor(exitFailure))
}

func TestDoctorJudgesReplication(t *testing.T) {
	fleet, _ := onOne(t)
	master := fleet.Servers[0]
	assert.Regexp(t, `warning .*\+wait`, userWith(t, master, "-wait").doctor(0))
	replica := master.Replica()
	assert.Regexp(t, `HAZARD .*\+wait.*--replica-acks`, userWith(t, master, "-wait").doctor(exitFailure))
	assert.Regexp(t, `warning .*a failover can lose`, userWith(t, master, "-wait").doctor(0, "--replica-acks", "0"))
	assert.Contains(t, userWith(t, master).doctor(0), "replica acks 1")
	assert.Regexp(t, "HAZARD .*too few replicas", userWith(t, master).doctor(exitFailure, "--replica-acks", "2"))
	assert.Contains(t, cliFor(t, replica.Addr()).doctor(exitFailure), "use its master, "+master.Addr())
	assert.Regexp(t, "HAZARD .*READONLY", userWith(t, replica, "-info").doctor(exitFailure))
}

func TestDoctorFindsUnreachableAndRepeatedServers(t *testing.T) {
	t.Parallel()
	addrs := rig.Real(t, 2).Addrs()
	assert.Regexp(t, "HAZARD .*refused", cliFor(t, addrs[0], addrs[1], deadAddr(t)).doctor(exitFailure))
	cliFor(t, addrs[0], deadAddr(t), deadAddr(t)).doctor(exitUnavailable)
	for _, alias := range []string{addrs[0], rig.Link(t, addrs[0])[0].Addr()} {
		assert.Contains(t, cliFor(t, addrs[0], addrs[1], alias).doctor(exitFailure), "same server as "+addrs[0])
	}
	assert.Contains(t, cliFor(t, addrs...).doctor(0), "odd number")
}

func TestDoctorGivesUpOnAFrozenServer(t *testing.T) {
	fleet, c := onOne(t)
	fleet.Servers[0].Freeze()
	assert.Regexp(t, "reachable +no", c.doctor(exitUnavailable))
}

func TestDoctorNamesEachMissingRight(t *testing.T) {
	fleet, _ := onOne(t)
	files, err := filepath.Glob("../../internal/protocol/lua/*.lua")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	commands := map[string]bool{"eval": true, "evalsha": true, "subscribe": true, "scan": true, "hscan": true}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`(?:call|try|must)\('(\w+)'`).FindAllSubmatch(source, -1) {
			commands[strings.ToLower(string(match[1]))] = true
		}
	}
	optional := map[string]bool{"info": true, "publish": true, "pubsub": true, "subscribe": true,
		"hset": true, "hmget": true, "hget": true, "hdel": true, "hrandfield": true, "hscan": true, "scan": true, "getrange": true}
	for command := range commands {
		c := userWith(t, fleet.Servers[0], "-"+command)
		if optional[command] {
			assert.Regexp(t, `warning .*allow \+`+command+`\b`, c.doctor(0))
			c.script("true").exits(0)
		} else {
			assert.Regexp(t, `HAZARD .*allow \+`+command+` on`, c.doctor(exitFailure))
		}
	}
	assert.Regexp(t, `warning .*poll.* on &\*`, userWith(t, fleet.Servers[0], "resetchannels").doctor(0))
	c := userWith(t, fleet.Servers[0], "-ping", "resetkeys", "~app:*")
	c.doctor(0, "--prefix", "app:")
	assert.Contains(t, c.doctor(exitFailure, "--prefix", "other:"), "on ~other:*")
}

func TestDoctorSaysWhenTheNextNodeMayRestart(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3)
	c, last := cliFor(t, fleet.Addrs()...), fleet.Servers[2]
	c.script("true", "--min-hold", "1h").exits(0)
	assert.Contains(t, c.doctor(0, "--quarantine", "1h"), safeToRestart)
	assert.NotContains(t, c.doctor(0, "--quarantine", "0"), safeToRestart)

	last.Kill()
	assert.NotContains(t, c.doctor(exitFailure), safeToRestart)
	last.Restart()
	report := c.doctor(exitBusy, "--quarantine", "1h", "--wait", "0.1")
	assert.Regexp(t, "for another 59m.*--quarantine", report)
	assert.Contains(t, report, "because of "+last.Addr()+"\n")
	assert.NotContains(t, report, safeToRestart)

	// Nobody but doctor can have copied the job's key, without which the third restart would forget it.
	for _, next := range fleet.Servers[:2] {
		assert.Contains(t, c.doctor(0, "--quarantine", "1", "--wait", "10"), safeToRestart)
		next.Restart()
	}
	c.doctor(0, "--quarantine", "1", "--wait", "10")
	c.script("true", "-n", "--quarantine", "1").exits(exitBusy)

	last.Do("set", "__quorlock__:marker", "junk "+last.Info("run_id"))
	assert.Regexp(t, "HAZARD .*marker is unreadable", c.doctor(exitFailure))
}

func TestDoctorFindsANodeThatCouldNotBeCopiedTo(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3)
	c := cliFor(t, fleet.Addrs()...)
	c.script("true").exits(0)
	fleet.Servers[0].Kill()
	fleet.Servers[1].Restart()
	rig.Eventually(t, "the partial copy", func() bool {
		return strings.Contains(c.doctor(exitFailure, "--quarantine", "0.2"), "still blank")
	})
}

func TestDoctorReportsASingleServersQuarantine(t *testing.T) {
	fleet, c := onOne(t)
	c.script("true").exits(0)
	fleet.Servers[0].Snapshot()
	fleet.Servers[0].Restore()
	assert.Regexp(t, `(?s)trial +failed.*warning .*in quarantine for another (59m|1h)`, c.doctor(0, "--quarantine", "1h"))
}

func TestDoctorReportsWhatAServiceHides(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3)
	addrs := fleet.Addrs()
	behind := func(options gateway.Options) string { return rig.Gateway(t, options, fleet.Servers[0]).Addr() }

	noRunID := behind(gateway.Options{NoRunID: true})
	assert.Regexp(t, "HAZARD .*no run_id", cliFor(t, noRunID, addrs[1], addrs[2]).doctor(exitFailure))
	assert.Regexp(t, "warning .*no run_id", cliFor(t, noRunID).doctor(0, "--prefix", "a:"))
	assert.Contains(t, cliFor(t, behind(gateway.Options{NoInfoInScripts: true})).doctor(0, "--prefix", "b:"), "0 warnings")
	assert.Regexp(t, "warning .*hides its eviction policy", userWith(t, fleet.Servers[1], "-info").doctor(0, "--prefix", "c:"))
}

func TestDoctorReportsSeveralKeyspacesBehindOneAddress(t *testing.T) {
	t.Parallel()
	sharding := rig.Gateway(t, gateway.Options{}, rig.Real(t, 2).Servers...)
	assert.Regexp(t, "(?s)2 servers behind a proxy that shards.*locked, fenced", cliFor(t, sharding.Addr()).doctor(0))
	slotted := cliFor(t, rig.StartCluster(t, 1, false).Addrs()...)
	assert.Regexp(t, "(?s)answers CROSSSLOT.*locked, fenced.*warning .*only one", slotted.doctor(0))
}

// A real server's clock cannot be set from a test.
func TestDoctorFindsAWrongClock(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	for _, offset := range []time.Duration{time.Hour, -time.Hour} {
		server.SetTime(time.Now().Add(offset))
		assert.Regexp(t, "HAZARD .*clock", cliFor(t, server.Addr()).doctor(exitFailure))
	}
}
