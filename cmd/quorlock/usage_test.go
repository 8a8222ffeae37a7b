//go:build unix

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestBadUsageNamesTheCause(t *testing.T) {
	t.Parallel()
	addr := deadAddr(t)
	for args, cause := range map[string]string{
		"":                             "name a command",
		"lock job":                     "unknown command",
		"run job":                      "NAME -- COMMAND",
		"run job true":                 "NAME -- COMMAND",
		"run job --":                   "NAME -- COMMAND",
		"run -- true":                  "NAME -- COMMAND",
		"run a b -- true":              "NAME -- COMMAND",
		"run job -c echo hello":        "one argument",
		"run job -c true -- true":      "one argument",
		"run --bogus job -- true":      "unknown flag",
		"run -w soon job -- true":      "write seconds",
		"run -w -1 job -- true":        "negative",
		"run --ttl 0 job -- true":      "TTL",
		"run -E 256 job -- true":       "out of range",
		"run --slots 0 job -- true":    "size",
		"run --slots two job -- true":  "whole number",
		"run --slots 2 -s job -- true": "one of them",
		"list a b":                     "at most one",
		"list a*b":                     "not a pattern",
		"list --interval 1":            "needs --watch",
		"status":                       "one NAME",
		"unlock job":                   "--force",
		"doctor job":                   "job",
		"doctor --redis=":              "no servers",
		"doctor --redis=,":             "no servers",

		"status job --redis ADDR,ADDR":                                               "same server",
		"status job --redis ADDR --redis redis://ADDR/1":                             "same server",
		"run --redis ADDR,ADDR --replica-acks 1 job -- true":                         "for one server",
		"status job --redis http://ADDR":                                             "scheme",
		"status job --redis redis://ADDR?bogus=1":                                    "bogus",
		"status job --redis redis://ADDR?pool_sise=9":                                "pool_sise",
		"status job --redis redis://ADDR/first":                                      "database",
		"status job --redis redis://ADDR/-1":                                         "database",
		"status job --redis redis://ADDR/1?db=2":                                     "two databases",
		"run --redis redis+cluster://ADDR/2 job -- true":                             "only database 0",
		"status job --redis redis+sentinel://ADDR":                                   "master_name",
		"status job --redis redis+sentinel://ADDR?master_name=m&route_randomly=true": "need the master",
		"status job --redis redis+cluster://ADDR,ADDR":                               "part of a quorum",
	} {
		p := cliFor(t, addr).expect(exitUsage, strings.Fields(strings.ReplaceAll(args, "ADDR", addr))...)
		assert.Contains(t, p.stderr.String(), cause, args)
		assert.Empty(t, p.stdout.String(), args)
	}
	assert.Contains(t, cliFor(t, addr).expect(exitUsage, "run", "", "--", "true").stderr.String(), "name is empty")
	assert.Contains(t, cliFor(t, addr).expect(exitUsage, "status", "").stderr.String(), "name is empty")
	assert.Contains(t, cliFor(t).expect(exitUsage, "run", "job", "--", "true").stderr.String(), serversVariable)
}

// These lists are only parsed, as a wrong reading of them would name servers that are not the test's.
func TestDoubtfulListsAreRefusedWithoutQuoting(t *testing.T) {
	for _, list := range []string{
		"redis://", "redis://:6379", ":6379", "host:0", "host:65536", "redis://a:1?x=%zz",
		"redis://:hunter,hunter@host", "redis://user:4242,hunter@host:1", "redis://user:4242,hunter:4242,x@host:1",
		"redis://user:4242/hunter,x@host:1", "redis://user:x@hunter,x@host:1", "redis://user:4242#hunter@host",
		"redis://user:4242/hunter@host", "redis://user:4242?hunter@host", "redis://user:x@hunter/x@host",
		"redis://:hunter%zz@host", "redis://:hunter@host:port", "redis://:hunter@[::1", "redis://:hunter hunter@host",
		"redis://user:hunter", "user:hunter@host:1", "redis:/:hunter@host:1", "hunter://x@host",
		"host 4242", "host:1,password=hunter,ssl=True", "-h host -a hunter", "::1", `["a:1","b:2"]`, "redis://user:4242 hunter@host",
		"redis://user:4242,hunter;x@host", "redis://user:4242/hunter;x@host", "redis://user:4242 hunter x@host",
		"redis+sentinel://host?master_name=m&password=x;hunter", "redis+sentinel://host?master_name=m&password=x hunter",
		"redis+sentinel://host?master_name=m&password=x,hunter:4242", "redis+sentinel://host?master_name=m&password=x&hunter",
	} {
		_, err := (&deployment{lists: []string{list}}).servers()
		if assert.Error(t, err, list) {
			assert.NotRegexp(t, "hunter|4242", err.Error(), list)
		}
	}
}

func TestPasswordsAreNeverPrinted(t *testing.T) {
	t.Parallel()
	server := rig.Start(t, "--requirepass", "hunter,2")
	echoing := rig.Start(t, "--rename-command", "auth", "", "--rename-command", "hello", "")
	wrong := "redis://:hunter@" + server.Addr()
	for _, list := range []string{wrong, "redis://:hunter@" + echoing.Addr(), "redis+cluster://:hunter@" + echoing.Addr(),
		"redis+sentinel://:hunter@" + echoing.Addr() + "?master_name=m"} {
		for _, args := range []string{"run -n job -- true", "status job", "status --json job", "list", "unlock --force job", "doctor"} {
			p := cliFor(t, list).expect(exitUnavailable, strings.Fields(args)...)
			assert.NotContains(t, p.stdout.String()+p.stderr.String(), "hunter", args)
		}
	}
	for args, code := range map[string]int{
		"--help": 0, "run --help": 0, "help URL": 0, "--redis URL run -h": 0, "URL": 64, "doctor URL": 64, "doctor -redis=URL": 64,
		"doctor ---redis=URL": 64, "run -w URL job -- true": 64, "status URL job": 64, "completion bash URL": 64,
		"status URL": 64, "list URL": 64, "doctor --prefix URL": 64, "run URL -c true": 64, "unlock --force URL": 64, "run URL -- true": 64,
	} {
		p := cliFor(t, wrong).expect(code, strings.Fields(strings.ReplaceAll(args, "URL", wrong))...)
		assert.NotContains(t, p.stdout.String()+p.stderr.String(), "hunter", args)
	}
	cliFor(t, "redis://:hunter%2C2@"+server.Addr()).script("true").exits(0)
}

func TestListMayMixFormsAndSpaces(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	servers := []*rig.Server{rig.Start(t), rig.Start(t), rig.Start(t, "--unixsocket", socket)}
	// The flag overrides the variable.
	cliFor(t, deadAddr(t)).hold("--redis", " "+servers[0].Addr()+" , REDIS://"+servers[1].Addr()+"/0,\n unix://"+socket+", ")
	for _, s := range servers {
		rig.Eventually(t, "the key", func() bool { return s.Do("exists", "job") == "1" })
	}
}

func TestSentinelAndClusterServeEveryCommand(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, list string, reports int) {
		c := cliFor(t, list)
		holder := c.hold("--holder", "me")
		c.script("true", "-n").exits(exitBusy)
		assert.Contains(t, c.expect(0, "status", "job").stdout.String(), `held by "me"`)
		assert.Regexp(t, "\njob +me ", c.expect(0, "list").stdout.String())
		assert.Equal(t, reports, strings.Count(c.expect(0, "doctor").stdout.String(), "role         master"))
		holder.finish()
		c.expect(0, "unlock", "--force", "job")
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		master := rig.Start(t)
		master.Replica()
		sentinel := rig.Sentinel(t, master).Addr()
		check(t, "redis+sentinel://"+sentinel+"?master_name="+rig.MasterName, 1)
		assert.Contains(t, cliFor(t, sentinel).expect(exitFailure, "doctor").stdout.String(), "write redis+sentinel://")
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		seed := rig.StartCluster(t, 3, false).Addrs()[0]
		check(t, "redis+cluster://"+seed, 3)
		assert.Contains(t, cliFor(t, seed).expect(exitFailure, "doctor").stdout.String(), "write redis+cluster://")
	})
}
