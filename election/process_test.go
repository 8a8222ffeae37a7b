//go:build unix

package election_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/election"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const (
	// asCandidate makes the test binary a candidate. It holds the name, and the servers' addresses.
	asCandidate = "ELECTION_TEST_CANDIDATE"
	ttl         = 2 * time.Second
)

func TestMain(m *testing.M) {
	args := strings.Fields(os.Getenv(asCandidate))
	if len(args) == 0 {
		rig.Widen()
		m.Run()
	} else if err := candidate(args[0], args[1:]); !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

// candidate campaigns until SIGTERM, and prints a line when a term starts and when it ends.
func candidate(name string, addrs []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
		stop()
	}()
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: addr}))
	}
	locker, err := single.New(clients[0])
	if len(clients) > 1 {
		locker, err = redlock.New(clients)
	}
	if err != nil {
		return err
	}
	defer locker.Close()
	m := locker.Mutex("leader", quorlock.WithHolder(name), quorlock.WithTTL(ttl))
	return election.Lead(ctx, m, func(ctx context.Context) error {
		fmt.Println(name, "starts")
		<-ctx.Done()
		fmt.Println(name, "ends")
		return nil
	})
}

// candidates are processes that write to one pipe, so their lines are in the order in which things happened.
type candidates struct {
	t         *testing.T
	processes map[string]*exec.Cmd
	pipe      *os.File
	lines     *bufio.Scanner
}

func startCandidates(t *testing.T, addrs []string, names ...string) *candidates {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	t.Cleanup(func() { _ = r.Close() })
	c := &candidates{t: t, processes: map[string]*exec.Cmd{}, pipe: r, lines: bufio.NewScanner(r)}
	for _, name := range names {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), asCandidate+"="+name+" "+strings.Join(addrs, " "))
		cmd.Stdout, cmd.Stderr = w, os.Stderr
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
		c.processes[name] = cmd
	}
	return c
}

// next requires the next line to be of the given event, and returns whose it is.
func (c *candidates) next(event string) string {
	c.t.Helper()
	require.NoError(c.t, c.pipe.SetReadDeadline(time.Now().Add(rig.Patience)))
	require.True(c.t, c.lines.Scan(), "no term %s: %v", event, c.lines.Err())
	name, got, _ := strings.Cut(c.lines.Text(), " ")
	require.Equal(c.t, event, got, "from %s", name)
	return name
}

func (c *candidates) signal(name string, sig os.Signal) time.Time {
	sent := time.Now()
	require.NoError(c.t, c.processes[name].Process.Signal(sig))
	return sent
}

// watch returns a function that requires the next leader that a watcher sees to be the given one, or none for "".
func watch(t *testing.T, locker *quorlock.Locker) (sees func(leader string)) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Patience)
	next, stop := iter.Pull2(locker.Watch(ctx, "leader"))
	t.Cleanup(cancel)
	t.Cleanup(stop)
	return func(leader string) {
		t.Helper()
		for {
			status, err, watching := next()
			require.True(t, watching, "the watcher did not see %q", leader)
			if err == nil && (status.Held || leader == "") { // between two terms it may see the lock free
				require.Equal(t, leader, status.Holder)
				return
			}
		}
	}
}

func TestThreeProcessesLeadOneAfterAnother(t *testing.T) {
	t.Parallel()
	for backend, nodes := range map[string]int{"single": 1, "quorum": 3} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			fleet := rig.Real(t, nodes)
			observer := fleet.Process()
			sees := watch(t, observer.Locker)
			sees("")
			c := startCandidates(t, fleet.Addrs(), "a", "b", "c")
			first := c.next("starts")
			sees(first)
			rig.Eventually(t, "both followers", func() bool {
				status, err := observer.Inspect(t.Context(), "leader")
				return err == nil && status.Waiters == 2
			})

			sent := c.signal(first, syscall.SIGTERM)
			assert.Equal(t, first, c.next("ends"))
			second := c.next("starts")
			t.Logf("after SIGTERM the successor led in %v", time.Since(sent))
			require.NoError(t, c.processes[first].Wait())
			sees(second)

			sent = c.signal(second, syscall.SIGKILL)
			third := c.next("starts")
			t.Logf("after SIGKILL the successor led in %v, with a TTL of %v", time.Since(sent), ttl)
			assert.ElementsMatch(t, []string{"a", "b", "c"}, []string{first, second, third})
			sees(third)

			c.signal(third, syscall.SIGTERM)
			assert.Equal(t, third, c.next("ends"))
			require.NoError(t, c.processes[third].Wait())
			assertFree(t, observer.Locker)
			sees("")
			assert.False(t, c.lines.Scan(), "another line: %s", c.lines.Text())
		})
	}
}
