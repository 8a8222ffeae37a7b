//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestStatusShowsEachNodeAndTheMajority(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3).Down(1)
	addrs := fleet.Addrs()
	c := cliFor(t, addrs...)
	assert.Contains(t, c.expect(0, "status", "job").stdout.String(), `"job": free, 0 waiters`)
	c.hold("--holder", "web-1", "--ttl", "1h")
	c.script("true", "--holder", "web-2")
	awaitWaiter(t, fleet.Process().Locker)

	assert.Regexp(t, fmt.Sprintf(`^"job": held by "web-1", time left \S+, 1 waiter
since \d{4}-.*, \S+s ago

WAITER +WAITED +CALLERS +TO
"web-2" +\S+s +1 +write

NODE +LEFT +WAITERS +STATE
%s +59m\S+ +1 +held by "web-1"
%s +59m\S+ +1 +held by "web-1"
%s +- +- +unavailable: .*refused
$`, addrs[0], addrs[1], addrs[2]), c.expect(0, "status", "job").stdout.String())

	report := c.expect(0, "status", "--json", "job").stdout.String()
	report = regexp.MustCompile(`"ttl_ms":35\d{5}`).ReplaceAllString(report, `"ttl_ms":1`)
	report = regexp.MustCompile(`"error":"[^"]*refused"`).ReplaceAllString(report, `"error":"refused"`)
	report = regexp.MustCompile(`"(id|since)":"[^"]+"`).ReplaceAllString(report, `"$1":"some"`)
	const state = `"held":true,"holder":"web-1","ttl_ms":1,"readers":0,"waiters":1,"kept":false,"id":"some","since":"some"`
	const want = `{"name":"job",%[1]s,"queue":[{"holder":"web-2","since":"some","shared":false,"callers":1}],
		"nodes":[{"node":%[2]q,%[1]s},{"node":%[3]q,%[1]s},{"node":%[4]q,"error":"refused"}]}`
	assert.JSONEq(t, fmt.Sprintf(want, state, addrs[0], addrs[1], addrs[2]), report)
}

func TestStatusOfAFinishedJobSaysUntilWhenItIsKept(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Fleet, c cli) {
		p := c.hold("--holder", "cron", "--min-hold", "1d")
		assert.Contains(t, c.expect(0, "status", "job").stdout.String(), `"job": held by "cron"`)
		p.finish()
		report := c.expect(0, "status", "job")
		assert.Contains(t, report.stdout.String(), `"job": kept by its minimum hold after "cron" finished`)
		assert.NotContains(t, report.stdout.String(), "held by")
		until, err := time.ParseInLocation(time.DateTime, report.stdout.await(t, `until (\S+ \S+)`), time.Local)
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now().Add(24*time.Hour), until, 2*time.Hour) // the local time may repeat an hour
	})
}

// Each node is asked as a single server, which would trust a blank one at once.
func TestLookingWritesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		c.expect(0, "status", "job")
		c.expect(0, "list")
		for _, s := range fleet.Servers {
			assert.Equal(t, "0", s.Do("dbsize"))
		}
	})
}

func TestStatusWithoutAMajorityDoesNotSayFree(t *testing.T) {
	t.Parallel()
	c := cliFor(t, rig.Start(t).Addr(), deadAddr(t), deadAddr(t))
	assert.Contains(t, c.expect(exitUnavailable, "status", "job").stdout.String(), `"job": unknown`)
	assert.Regexp(t, `^\{"name":"job","error":`, c.expect(exitUnavailable, "status", "--json", "job").stdout.String())
}

func TestStatusShowsReadersAndForeignKeys(t *testing.T) {
	fleet, c := onOne(t)
	c.hold("--shared")
	c.hold("--shared")
	assert.Contains(t, c.expect(0, "status", "job").stdout.String(), "held by 2 readers")
	fleet.Servers[0].Do("set", "app:theirs", "secret")
	assert.Contains(t, c.expect(0, "status", "--prefix", "app:", "theirs").stdout.String(), "unnamed holder, time left unlimited")
}

func TestNamesAndHoldersAreEscaped(t *testing.T) {
	_, c := onOne(t)
	const nasty = "a\x1b[2J\n\t\x7f\u009b\u202e\U000e0001"
	c.start("run", "--holder", nasty+"\xff", nasty, "--", "sh", "-c", "echo holding; cat").stdout.await(t, "holding")
	asJSON := c.expect(0, "status", "--json", nasty)
	for _, p := range []*process{
		asJSON, c.expect(0, "status", nasty), c.expect(exitBusy, "run", "-n", nasty, "--", "true"),
		c.expect(0, "list"), c.expect(0, "list", "--json"), c.expect(exitUsage, "--"+nasty), c.expect(0, "unlock", "--force", nasty),
	} {
		assert.Regexp(t, `^[ -~\n\x{fffd}]+$`, p.stdout.String()+p.stderr.String())
	}
	var report struct{ Name, Holder string }
	require.NoError(t, json.Unmarshal([]byte(asJSON.stdout.String()), &report))
	assert.Equal(t, nasty, report.Name)
	assert.Equal(t, nasty+"\ufffd", report.Holder)
}

func TestForcedUnlockWakesTheNextWaiter(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		c.hold("--holder", "stuck", "--ttl", "1h")
		waiter := c.script("true")
		awaitWaiter(t, fleet.Process().Locker)
		assert.Equal(t, "unlocked \"job\", which was held by \"stuck\"\n", c.expect(0, "unlock", "--force", "job").stdout.String())
		waiter.exits(0)
		assert.Contains(t, c.expect(0, "unlock", "--force", "job").stdout.String(), "was free")
	})
}
