//go:build unix

package main

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestDurationsAreSecondsOrHaveUnits(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"10": 10 * time.Second, "0.5": time.Second / 2, ".5": time.Second / 2, "0": 0, "1m30s": 90 * time.Second,
		"1d": day, "1.5d": 36 * time.Hour, "1w2d": 9 * day, "10S": 10 * time.Second, "1H30M": 90 * time.Minute,
		"500MS": time.Second / 2, "5min": 5 * time.Minute, "2 Hours": 2 * time.Hour, "1h 30m": 90 * time.Minute,
		" 30s\r": 30 * time.Second, "30\r": 30 * time.Second, "+3": 3 * time.Second, "1.001": 1001 * time.Millisecond,
	} {
		var d duration
		require.NoError(t, d.Set(text), text)
		assert.Equal(t, want, d.Duration, text)
	}
	for _, text := range []string{
		"", ".", "1m30", "1e3", "NaN", "-1", "1h-5m", "99999999999999", "1,500", "1 500", "1:30", "1.2.3", "1mo", "1y", "s",
	} {
		assert.Error(t, new(duration).Set(text), text)
	}
}

// These lists are only parsed, as they name servers that are not the test's.
func TestListsAreReadAsPeopleWriteThem(t *testing.T) {
	for want, lists := range map[string][]string{
		"a:1 b:2 c:6379": {
			"a:1,b:2,c", "a:1 b:2\tc", "a:1;b:2; c;", "a:1\nb:2\nc\n", "\ufeffa:1\r\nb:2\r\n\r\nc\r\n", "a:1,\u00a0b:2, c",
			`"a:1,b:2,c"` + "\r", `'a:1 b:2 c'`, `"a:1", "b:2", "c"`, "“a:1,b:2,c”",
			"redis://a:1;redis://:pw@b:2;c", "valkey://a:1 tcp://b:2 VALKEYS://c",
		},
		"10.0.0.1:6379 [::1]:6379 [::1]:2 redis_1.local:6379 1-a:6379": {"10.0.0.1 [::1] [::1]:2 redis_1.local 1-a"},

		"m via a:26379":      {"redis+sentinel://a?master_name=m", "redis+sentinel://a:26379/2?master_name=m"},
		"cluster via a:6379": {"redis+cluster://a", "redis+cluster://a/", "redis+cluster://a/0"},
	} {
		for _, list := range lists {
			servers, err := (&deployment{lists: []string{list}}).servers()
			require.NoError(t, err, list)
			var names []string
			for _, s := range servers {
				names = append(names, s.name)
				require.NoError(t, s.client.Close())
			}
			assert.Equal(t, want, strings.Join(names, " "), list)
		}
	}
}

func TestSemicolonSeparatesServersButNotAPassword(t *testing.T) {
	t.Parallel()
	servers := []*rig.Server{rig.Start(t), rig.Start(t), rig.Start(t)}
	servers[1].Do("acl", "setuser", "app", "on", ">a;b", "~*", "allchannels", "+@all")
	cliFor(t, servers[0].Addr()+";redis://app:a;b@"+servers[1].Addr()+"\r\n"+servers[2].Addr()).hold()
	for _, s := range servers {
		rig.Eventually(t, "the key", func() bool { return s.Do("exists", "job") == "1" })
	}
}

func TestStrayCharactersInANameOrPrefixAreShown(t *testing.T) {
	fleet, c := onOne(t)
	for _, text := range []string{"job\r", "job\r-daily", "job\n", "job ", " job", "\ufeffjob", "job\u00a0", "job\u200b", `'job'`, "“job”"} {
		for _, args := range [][]string{
			{"run", text, "--", "true"}, {"status", text}, {"list", text}, {"unlock", "--force", text},
			{"run", "--prefix", text, "job", "--", "true"}, {"doctor", "--prefix", text},
		} {
			assert.Contains(t, c.expect(exitUsage, args...).stderr.String(), strconv.Quote(text))
		}
	}
	c.expect(0, "run", "--min-hold", "5", "--verbatim", "job\r", "--", "true")
	c.expect(0, "run", "--min-hold", "5", "Bob's nightly résumé", "--", "true")
	assert.ElementsMatch(t, []string{"job\r", "Bob's nightly résumé"}, fleet.Keys(""))
}

func TestFlocksFlagsWork(t *testing.T) {
	_, c := onOne(t)
	c.hold("-s")
	for flags, code := range map[string]int{
		"-xn": exitBusy, "-e --nb": exitBusy, "--exclusive --nonblocking": exitBusy, "--timeout 0.1": exitBusy,
		"--timeout=0.1 -o": exitBusy, "-n -s -x": exitBusy, "-n -x -s": 0,
	} {
		c.script("true", strings.Fields(flags)...).exits(code)
	}
	for _, args := range [][]string{{"run", "other", "-c", "echo $((6*7)); exit 3"}, {"run", "--command", "echo 42; exit 3", "--", "-other"}} {
		cmd := c.command(binary, args...)
		cmd.Env = append(cmd.Env, "SHELL=")
		assert.Equal(t, "42\n", c.launch(cmd).exits(3).stdout.String())
	}
}
