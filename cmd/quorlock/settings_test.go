//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// refusal runs a command that must find Redis unavailable, and returns the message.
func (c cli) refusal(flags ...string) string {
	c.t.Helper()
	message := c.script("true", flags...).exits(exitUnavailable).stderr.String()
	assert.NotRegexp(c.t, `With[A-Z]`, message, "an option of the library")
	return message
}

func TestMasterWithAReplicaAndNoWaitNamesTheFlagThatHelps(t *testing.T) {
	fleet, _ := onOne(t)
	fleet.Servers[0].Replica()
	c := userWith(t, fleet.Servers[0], "-wait")
	assert.Contains(t, c.refusal(), "--replica-acks")
	c.script("true", "--replica-acks", "0").exits(0)
}

func TestServerThatEvictsAnyKeyNamesTheFlagThatHelps(t *testing.T) {
	_, c := onOne(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	assert.Regexp(t, "allkeys-lru.*--allow-eviction", c.refusal())
	c.hold("--allow-eviction")
	assert.Contains(t, c.expect(0, "status", "job").stdout.String(), "held by")
	assert.Contains(t, c.expect(0, "list").stdout.String(), "job")
}

func TestRestartedServerNamesTheFlagThatHelps(t *testing.T) {
	fleet, c := onOne(t)
	c.script("true").exits(0)
	fleet.Servers[0].Snapshot()
	fleet.Servers[0].Restore()
	assert.Contains(t, c.refusal("-n", "--quarantine", "1h"), "--quarantine")
	c.script("true", "-n", "--quarantine", "0").exits(0)
}

func TestRunWorksOnAnEndpointThatAnswersCrossSlot(t *testing.T) {
	t.Parallel()
	c := cliFor(t, rig.StartCluster(t, 1, false).Addrs()...)
	assert.Regexp(t, `^\d+\n$`, c.script("echo $QUORLOCK_FENCE").exits(0).stdout.String())
	c.hold()
	c.script("true", "-n").exits(exitBusy)
}

func TestCommandsWorkThroughAProxyThatShards(t *testing.T) {
	t.Parallel()
	c := cliFor(t, rig.Gateway(t, gateway.Options{}, rig.Real(t, 2).Servers...).Addr())
	c.hold("--holder", "me")
	c.script("true", "-n").exits(exitBusy)
	assert.Contains(t, c.expect(0, "status", "job").stdout.String(), `held by "me"`)
	assert.Contains(t, c.expect(exitUnavailable, "list").stderr.String(), "SCAN")
}

func TestOptionsInAnErrorBecomeFlags(t *testing.T) {
	for text, want := range map[string]string{
		"allow WAIT, or set single.WithReplicaAcks(0)":  "allow WAIT, or set --replica-acks 0",
		"see WithQuarantine; WithEvictionAllowed(true)": "see --quarantine; --allow-eviction",
		`"a \" WithTTL": WithTTL: WithBackoff`:          `"a \" WithTTL": --ttl: WithBackoff`,
	} {
		assert.Equal(t, want, nameFlags(text))
	}
}

// twemproxy hangs up on HELLO.
func TestNoHelloIsSentUnlessTheURLAsksForRESP3(t *testing.T) {
	fleet, c := onOne(t)
	hellos := func() string { return fleet.Servers[0].Info("cmdstat_hello") }
	before := hellos()
	c.script("true").exits(0)
	assert.Equal(t, before, hellos())
	cliFor(t, "redis://"+c.list+"?protocol=3").script("true").exits(0)
	assert.NotEqual(t, before, hellos())
}
