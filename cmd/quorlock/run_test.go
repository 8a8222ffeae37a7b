//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// stubborn outlives TERM, and so does its child.
const stubborn = `trap '' TERM; sleep 100 & trap 'echo got TERM' TERM; echo "child=$!;"; wait; wait`

func TestRunPassesStreamsArgumentsAndExitCode(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, c cli) {
		p := c.script(`read line; echo "out $line"; echo err >&2; exit 7`)
		fmt.Fprintln(p.stdin, "in")
		p.exits(7)
		assert.Equal(t, "out in\n", p.stdout.String())
		assert.Equal(t, "err\n", p.stderr.String())

		p = c.expect(0, "run", "--", "-job", "--", "printf", "%s|", "$HOME *", "--ttl", "--", "")
		assert.Equal(t, "$HOME *|--ttl|--||", p.stdout.String())
		c.script("kill -KILL $$").exits(128 + 9)
		assert.Empty(t, fleet.Keys(""))
	})
}

func TestRunsExcludeEachOtherWithRisingFences(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Fleet, c cli) {
		dir := t.TempDir()
		var runs []*process
		for range 6 {
			runs = append(runs, c.script(`cd '`+dir+`' && mkdir inside && echo $QUORLOCK_FENCE >>log && rmdir inside`))
		}
		for _, p := range runs {
			p.exits(0)
		}
		log, err := os.ReadFile(filepath.Join(dir, "log"))
		require.NoError(t, err)
		var fences []int64
		for line := range strings.FieldsSeq(string(log)) {
			fence, err := strconv.ParseInt(line, 10, 64)
			require.NoError(t, err)
			fences = append(fences, fence)
		}
		assert.Len(t, fences, len(runs))
		assert.IsIncreasing(t, fences)
	})
}

func TestBusyLockRunsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Fleet, c cli) {
		c.hold()
		for flags, code := range map[string]int{"-n": 75, "-w 0": 75, "-w 1.0": 75, "-nE3": 3, "-n -w 1h": 75, "-n --shared": 75} {
			p := c.script("echo ran", strings.Fields(flags)...).exits(code)
			assert.Empty(t, p.stdout.String())
			assert.Equal(t, "quorlock: \"job\" is busy\n", p.stderr.String())
		}
		p := c.script("echo ran", "-n", "-E", "0").exits(0)
		assert.Empty(t, p.stdout.String()+p.stderr.String())
		c.script("true", "-n", "--prefix", "other:").exits(0)
	})
}

func TestReadersShareAndHaveNoFence(t *testing.T) {
	onBoth(t, func(t *testing.T, _ *rig.Fleet, c cli) {
		c.hold("--shared")
		assert.Equal(t, "none\n", c.script("echo ${QUORLOCK_FENCE-none}", "-n", "--shared").exits(0).stdout.String())
		c.script("true", "-n").exits(exitBusy)
	})
}

func TestCommandOutlastsItsTTL(t *testing.T) {
	_, c := onOne(t)
	c.script("sleep 4.5", "--ttl", "3").exits(0)
}

func TestMinHoldIsSpentOnlyByACommandThatCanRun(t *testing.T) {
	_, c := onOne(t)
	dir := t.TempDir()
	data, garbage := filepath.Join(dir, "data"), filepath.Join(dir, "garbage")
	require.NoError(t, os.WriteFile(data, nil, 0o600))
	require.NoError(t, os.WriteFile(garbage, []byte{0}, 0o700))
	for command, code := range map[string]int{"no-such-command": 127, dir + "/missing": 127, "": 127, data: 126, dir: 126} {
		assert.Contains(t, c.expect(code, "run", "-n", "--min-hold", "1m", "job", "--", command).stderr.String(), "cannot run")
	}
	c.expect(exitCannotRun, "run", "-n", "job", "--", garbage)
	c.script("true", "-n", "--min-hold", "1m").exits(0)
	c.script("true", "-n").exits(exitBusy)
}

func TestUnavailableServersRunNothing(t *testing.T) {
	t.Parallel()
	c := cliFor(t, rig.Start(t).Addr(), deadAddr(t), deadAddr(t))
	for _, p := range []*process{c.script("echo ran", "-n", "-E", "0"), c.script("echo ran", "-w", "1.5"), c.script("echo ran")} {
		p.exits(exitUnavailable)
		assert.Empty(t, p.stdout.String())
		assert.Regexp(t, `^quorlock: Redis is unavailable: .*connection refused.*\n$`, p.stderr.String())
	}
}

func TestBoundedWaitRidesOutAnOutage(t *testing.T) {
	fleet, c := onOne(t)
	fleet.Servers[0].Kill()
	screen := c.terminal(`quorlock run -w 1m job -- echo ran`)
	screen.stdout.await(t, `waiting for "job": Redis is unavailable`)
	fleet.Servers[0].Restart()
	screen.exits(0).stdout.await(t, "ran")
}

func TestMinorityMayBeDown(t *testing.T) {
	t.Parallel()
	p := cliFor(t, rig.Real(t, 3).Down(1).Addrs()...).script("true").exits(0)
	assert.Empty(t, p.stderr.String())
}

func TestSignalsReachTheWholeGroup(t *testing.T) {
	fleet, c := onOne(t)
	for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1} {
		p := c.script(fmt.Sprintf(`trap : %[1]s; sh -c 'trap "exit 9" %[1]s; sleep 100 & echo ready; wait'`, name))
		p.stdout.await(t, "ready")
		p.signal(sig)
		p.exits(9)
	}
	p := c.hold()
	p.signal(syscall.SIGTERM)
	p.exits(128 + 15)
	assert.Empty(t, fleet.Keys(""))
}

func TestIgnoredHangupStaysIgnored(t *testing.T) {
	_, c := onOne(t)
	c.launch(c.command("nohup", binary, "run", "job", "--", "sh", "-c", "kill -HUP $PPID $$")).exits(0)
}

func TestSignalEndsAWaitAndWithdraws(t *testing.T) {
	fleet, c := onOne(t)
	c.hold()
	p := c.script("echo ran")
	awaitWaiter(t, fleet.Process().Locker)
	p.signal(syscall.SIGTERM)
	p.exits(128 + 15)
	assert.Empty(t, p.stdout.String()+p.stderr.String())
	assert.Equal(t, []string{"job"}, fleet.Keys(""))
}

func TestFailingRenewalStopsTheGroupBeforeTheNextHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, fleet *rig.Fleet, _ cli) {
		links := rig.Link(t, fleet.Addrs()...)
		p := cliFor(t, links.Addrs()...).script(stubborn, "--ttl", "4")
		child := p.stdout.child(t)
		links.Set(proxy.Blackhole)

		_, err := fleet.Process().Mutex("job").Lock(t.Context())
		require.NoError(t, err)
		assert.False(t, running(child))
		p.exits(exitLost)
		assert.Contains(t, p.stdout.String(), "got TERM")
		assert.Contains(t, p.stderr.String(), "lock lost")
	})
}

func TestVanishedLockStopsTheGroup(t *testing.T) {
	fleet, c := onOne(t)
	p := c.script(stubborn, "--ttl", "4")
	child := p.stdout.child(t)
	fleet.Delete("job")
	assert.Contains(t, p.exits(exitLost).stderr.String(), "its key is gone")
	assert.False(t, running(child))
}

func TestLossFoundAtReleaseIsReported(t *testing.T) {
	fleet, c := onOne(t)
	p := c.hold("--ttl", "1h")
	fleet.Delete("job")
	require.NoError(t, p.stdin.Close())
	p.exits(exitLost)
}

func TestUnconfirmedReleaseKeepsTheCommandsCode(t *testing.T) {
	fleet, c := onOne(t)
	p := c.hold("--ttl", "1h")
	fleet.Servers[0].Kill()
	p.finish()
	assert.Contains(t, p.stderr.String(), "release is unconfirmed")
}

// guarded starts a stubborn command. A forwarded signal shows that the guard has been told of it.
func (c cli) guarded(ttl string) (p *process, child int) {
	p = c.script(stubborn, "--ttl", ttl)
	child = p.stdout.child(c.t)
	p.signal(syscall.SIGTERM)
	p.stdout.await(c.t, "got TERM")
	return p, child
}

func TestGroupDiesWithAKilledWrapper(t *testing.T) {
	_, c := onOne(t)
	p, child := c.guarded("1h")
	require.NoError(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
	rig.Eventually(t, "the grandchild's end", func() bool { return !running(child) })
}

func TestGroupDiesWhenASuspendedWrapperCannotRenew(t *testing.T) {
	_, c := onOne(t)
	p, child := c.guarded("3")
	p.signal(syscall.SIGSTOP)
	rig.Eventually(t, "the grandchild's end", func() bool { return !running(child) })
	p.signal(syscall.SIGCONT)
	p.exits(exitLost)
}

func TestLeftoversEndBeforeTheRelease(t *testing.T) {
	fleet, c := onOne(t)
	p := c.script(`trap '' TERM; sleep 100 & echo "child=$!;"; exit 4`)
	child := p.stdout.child(t)
	_, err := fleet.Process().Mutex("job").Lock(t.Context())
	require.NoError(t, err)
	assert.False(t, running(child))
	p.exits(4)
}

func BenchmarkRun(b *testing.B) {
	measure := func(b *testing.B, c cli, program string, args ...string) {
		run := func() {
			out, err := c.command(program, args...).CombinedOutput()
			require.NoError(b, err, "%s", out)
		}
		run() // loads the script, and founds a quorum
		for b.Loop() {
			run()
		}
	}
	b.Run("start-to-exit/true_alone", func(b *testing.B) { measure(b, cliFor(b), "true") })
	for _, setup := range []struct {
		name  string
		nodes int
		fault func(rig.Node)
	}{{"1-node", 1, nil}, {"5-nodes", 5, nil}, {"5-nodes-1-down", 5, rig.Node.Kill}, {"5-nodes-1-frozen", 5, rig.Node.Freeze}} {
		b.Run("start-to-exit/"+setup.name, func(b *testing.B) {
			fleet := rig.Real(b, setup.nodes)
			if setup.fault != nil {
				setup.fault(fleet.Nodes[0])
			}
			measure(b, cliFor(b, fleet.Addrs()...), binary, "run", "job", "--", "true")
		})
	}
}

func TestLeaseIsRenewedLongBeforeAThirdOfItsTTL(t *testing.T) {
	fleet, c := onOne(t)
	p := c.hold("--ttl", "90s") // a third is beyond the test's patience
	fleet.Delete("job")
	p.exits(exitLost)
}

func TestFenceWaitsForAMigratingSlot(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, 1, false)
	from, to := cluster.Masters[0], cluster.AddMaster()
	migration := cluster.Migrate(cluster.Slot("job"), from, to)
	p := cliFor(t, "redis+cluster://"+from.Addr()).script("echo ran", "-n", "--ttl", "1m")
	rig.Eventually(t, "the lock", func() bool { return to.Do("dbsize") != "0" })
	time.Sleep(2 * time.Second) // one call of Fence tries for a node timeout
	migration.Finish()
	assert.Equal(t, "ran\n", p.exits(0).stdout.String())
}
