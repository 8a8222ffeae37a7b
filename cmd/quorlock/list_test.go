//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

const listHeader = "NAME +HOLDER +HELD FOR +TIME LEFT +WAITERS\n"

func lock(t *testing.T, m quorlock.Mutex) *quorlock.Lease {
	t.Helper()
	lease, err := m.Lock(t.Context())
	require.NoError(t, err)
	return lease
}

func TestListShowsEachKindOfLockAndNoOtherKey(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		assert.Regexp(t, "^"+listHeader+"$", c.expect(0, "list").stdout.String())
		for _, s := range fleet.Servers {
			s.Do("set", "job:theirs", "secret")
		}
		locker := fleet.Process(quorlock.WithHolder("web-1"), quorlock.WithTTL(time.Hour)).Locker
		lock(t, locker.Mutex("job"))
		lock(t, locker.Mutex("other job"))
		lock(t, locker.RWMutex("job:read").RLocker())
		c.expect(0, "run", "--holder", "cron", "--min-hold", "1d", "job:done", "--", "true")
		c.script("true")
		awaitWaiter(t, locker)

		const jobs = `job +web-1 +\S+s +59m\S+ +1
job:done +cron \(kept\) +\S+s +23h59m\S+ +0
job:read +1 reader +\S+ +59m\S+ +0
`
		assert.Regexp(t, "^"+listHeader+jobs+`"other job" +web-1 .*\n$`, c.expect(0, "list").stdout.String())
		for _, prefix := range []string{"job", "job*"} {
			assert.Regexp(t, "^"+listHeader+jobs+"$", c.expect(0, "list", prefix).stdout.String())
		}
		assert.Regexp(t, "^"+listHeader+"done +cron.*\n$", c.expect(0, "list", "--prefix", "job:", "d").stdout.String())
		assert.Regexp(t, "^"+listHeader+"$", c.expect(0, "list", "--verbatim", "job*").stdout.String())
		assert.Regexp(t, `^\{"name":"job:done","held":true,"holder":"cron","ttl_ms":86\d{6},"readers":0,"waiters":0,"kept":true,`+
			`"id":"\w+","since":"\S+Z","listed_at":"\S+Z"}\n$`, c.expect(0, "list", "--json", "job:d").stdout.String())
	})
}

func TestLongListHasEachLockOnceUnderOneHeader(t *testing.T) {
	fleet, c := onOne(t)
	names := make([]string, pageSize*5/2)
	for i := range names {
		names[i] = fmt.Sprint("job:", i)
	}
	lock(t, fleet.Process().MultiMutex(names))

	listed := map[string]int{}
	for line := range strings.Lines(c.expect(0, "list", "--json").stdout.String()) {
		var row struct{ Name string }
		require.NoError(t, json.Unmarshal([]byte(line), &row))
		listed[row.Name]++
	}
	table := c.expect(0, "list").stdout.String()
	for line := range strings.Lines(table) {
		listed[strings.Fields(line)[0]]++
	}
	assert.Equal(t, 1, listed["NAME"])
	assert.Len(t, listed, len(names)+1)
	for _, name := range names {
		require.Equal(t, 2, listed[name], name)
	}
}

func TestRowsDoNotWaitForTheEndOfASlowListing(t *testing.T) {
	t.Parallel()
	found := make(chan quorlock.Status, 1)
	found <- quorlock.Status{Name: "job"}
	page, last := nextPage(found)
	assert.Len(t, page, 1)
	assert.False(t, last)
}

func TestListWithoutAMajorityDoesNotLookEmpty(t *testing.T) {
	t.Parallel()
	p := cliFor(t, rig.Start(t).Addr(), deadAddr(t), deadAddr(t)).expect(exitUnavailable, "list")
	assert.Empty(t, p.stdout.String())
	assert.Contains(t, p.stderr.String(), "refused")
}

func TestWatchFollowsChangesThroughAnOutage(t *testing.T) {
	fleet, c := onOne(t)
	links := rig.Link(t, fleet.Addrs()...)
	linked := cliFor(t, links.Addrs()...)
	piped := linked.start("list", "--watch", "--interval", "20ms")
	screen := linked.terminal("quorlock list --watch --interval 20ms")
	piped.stdout.await(t, listHeader)
	screen.stdout.await(t, "0 locks")

	links.Set(proxy.Refusing)
	piped.stderr.await(t, "unavailable")
	screen.stdout.await(t, "unavailable")
	links.Set(proxy.Open)

	c.hold("--holder", "web-1")
	piped.stdout.await(t, listHeader+"job +web-1")
	screen.stdout.await(t, `\x1b\[2J.*: 1 lock\s+NAME.*\s+job +web-1`)
	assert.NotContains(t, piped.stdout.String(), "\x1b")
}
