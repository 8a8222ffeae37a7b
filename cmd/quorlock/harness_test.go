//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// binary is the built program.
var binary string

func TestMain(m *testing.M) {
	if err := testMain(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func testMain(m *testing.M) error {
	// No test may reach a developer's own servers.
	os.Unsetenv(serversVariable)
	rig.Widen()
	dir, err := os.MkdirTemp("", "quorlock")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "quorlock")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	m.Run()
	return nil
}

// output is what a process has written so far.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// await waits for pattern to appear, and returns its last group.
func (o *output) await(t testing.TB, pattern string) string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(3 * time.Millisecond) {
		if match := re.FindStringSubmatch(o.String()); match != nil {
			return match[len(match)-1]
		}
		require.True(t, time.Now().Before(deadline), "no %q in:\n%s", pattern, o)
	}
}

// child waits for a script to print "child=<pid>;".
func (o *output) child(t testing.TB) int {
	t.Helper()
	pid, err := strconv.Atoi(o.await(t, `child=(\d+);`))
	require.NoError(t, err)
	return pid
}

// cli runs the binary with one list of servers in its environment.
type cli struct {
	t    testing.TB
	list string
}

func cliFor(t testing.TB, addrs ...string) cli { return cli{t, strings.Join(addrs, ",")} }

// process is a program that ends with its test.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	done           chan struct{}
}

// command prepares a program in a session of its own, away from the terminal of whoever runs the tests.
func (c cli) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), serversVariable+"="+c.list, fenceVariable+"=inherited",
		"PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func (c cli) start(args ...string) *process { return c.launch(c.command(binary, args...)) }

// script starts a shell script under the lock "job".
func (c cli) script(text string, flags ...string) *process {
	return c.start(append(append([]string{"run"}, flags...), "job", "--", "sh", "-c", text)...)
}

// hold takes the lock "job" until the process's standard input is closed.
func (c cli) hold(flags ...string) *process {
	c.t.Helper()
	p := c.script("echo holding; cat", flags...)
	p.stdout.await(c.t, "holding")
	return p
}

// expect runs the binary to its end, which must be with code.
func (c cli) expect(code int, args ...string) *process {
	c.t.Helper()
	return c.start(args...).exits(code)
}

func (c cli) launch(cmd *exec.Cmd) *process {
	p := &process{t: c.t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	var err error
	p.stdin, err = cmd.StdinPipe()
	require.NoError(c.t, err)
	require.NoError(c.t, cmd.Start())
	return p.watch()
}

func (p *process) watch() *process {
	p.done = make(chan struct{})
	p.cmd.WaitDelay = rig.Patience
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	p.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.done
	})
	return p
}

// exits waits for the process, and for all that shares its streams, to end.
func (p *process) exits(code int) *process {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(rig.Patience / 2):
		require.FailNow(p.t, "still running", "%q\n%s%s", p.cmd.Args, &p.stdout, &p.stderr)
	}
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%q\n%s%s", p.cmd.Args, &p.stdout, &p.stderr)
	return p
}

func (p *process) finish() {
	p.t.Helper()
	require.NoError(p.t, p.stdin.Close())
	p.exits(0)
}

func (p *process) signal(sig os.Signal) { require.NoError(p.t, p.cmd.Process.Signal(sig)) }

// running is false for a zombie too, which the first process of a container may never collect.
func running(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

func awaitWaiter(t *testing.T, locker *quorlock.Locker) {
	t.Helper()
	rig.Eventually(t, "the queue", func() bool {
		status, err := locker.Inspect(t.Context(), "job")
		return err == nil && status.Waiters == 1
	})
}

// onBoth runs a test on one server and on a quorum.
func onBoth(t *testing.T, test func(*testing.T, *rig.Fleet, cli)) {
	t.Parallel()
	for name, nodes := range map[string]int{"single": 1, "quorum": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := rig.Real(t, nodes)
			test(t, fleet, cliFor(t, fleet.Addrs()...))
		})
	}
}

// onOne starts a parallel test on one server.
func onOne(t *testing.T, args ...string) (*rig.Fleet, cli) {
	t.Parallel()
	fleet := rig.Real(t, 1, args...)
	return fleet, cliFor(t, fleet.Addrs()...)
}

// deadAddr is reserved for the test, and nothing listens on it.
func deadAddr(t testing.TB) string { return fmt.Sprint("127.0.0.1:", rig.FreePort(t)) }
