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

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (c cli) doctor(code int, flags ...string) string {
	c.t.Helper()
	return c.expect(code, append([]string{"doctor"}, flags...)...).stdout.String()
}

// userWith returns a cli for a user who has all rights, changed by rules.
func userWith(t *testing.T, s *rig.Server, rules ...any) cli {
	s.Do(append([]any{"acl", "setuser", "app", "reset", "on", ">pw", "~*", "allchannels", "+@all"}, rules...)...)
	return cliFor(t, "redis://app:pw@"+s.Addr())
}

func TestDoctorPassesHealthyServersAndWritesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		report := c.doctor(0)
		for _, fact := range []string{
			"reachable +yes", `latency +\d`, `version +\w+ \d`, "role +master", "eviction +noeviction",
			`clock offset +-?\d`, "permissions +ok", `quarantine +\w`,
		} {
			assert.Len(t, regexp.MustCompile(fact).FindAllString(report, -1), len(fleet.Servers), fact)
		}
		assert.Contains(t, report, "\n0 hazards")
		for _, s := range fleet.Servers {
			assert.Equal(t, "0", s.Info("rdb_changes_since_last_save"))
		}
	})
}

func TestDoctorJudgesEvictionAndMemory(t *testing.T) {
	fleet, c := onOne(t, "--maxmemory-policy", "volatile-lru")
	assert.Regexp(t, "warning .*noeviction", c.doctor(0))
	fleet.Servers[0].Do("config", "set", "maxmemory", "1gb")
	assert.Regexp(t, "HAZARD .*noeviction", c.doctor(exitFailure))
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
	assert.Regexp(t, `HAZARD .*\+wait`, userWith(t, master, "-wait").doctor(exitFailure))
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
	files, err := filepath.Glob("../../internal/node/lua/*.lua")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	commands := map[string]bool{"eval": true, "evalsha": true, "subscribe": true}
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`(?:call|try)\('(\w+)'`).FindAllSubmatch(source, -1) {
			commands[strings.ToLower(string(match[1]))] = true
		}
	}
	optional := map[string]bool{"info": true, "publish": true, "pubsub": true, "subscribe": true}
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

func TestDoctorReportsQuarantine(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3)
	c, last := cliFor(t, fleet.Addrs()...), fleet.Servers[2]
	c.script("true").exits(0)
	assert.GreaterOrEqual(t, strings.Count(c.doctor(0, "--quarantine", "1h"), "quarantine   no\n"), 2)

	last.Snapshot()
	last.Restore()
	assert.Contains(t, c.doctor(0, "--quarantine", "1h"), "1h0m0s from its next vote")
	c.script("true").exits(0)
	assert.Contains(t, c.doctor(0, "--quarantine", "1h"), "for another 59m")

	last.Do("set", "__quorlock__:marker", "junk "+last.Info("run_id"))
	assert.Regexp(t, "HAZARD .*marker is unreadable", c.doctor(exitFailure))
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
