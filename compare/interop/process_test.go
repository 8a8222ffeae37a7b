//go:build unix

package interop_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// These variables make the test binary a process that locks "job".
const childNodes, childTTL = "QUORLOCK_TEST_CHILD_NODES", "QUORLOCK_TEST_CHILD_TTL"

const shortTTL = 3 * time.Second

var noPolling = quorlock.WithBackoff(quorlock.ConstantBackoff(time.Hour))

func TestMain(m *testing.M) {
	if os.Getenv(childNodes) == "" {
		rig.Widen()
		os.Exit(m.Run())
	}
	if err := runChild(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// runChild takes the lock, and makes a fenced write for each line of its input without looking at its lease first.
func runChild() error {
	orders := make(chan string)
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			orders <- in.Text()
		}
		os.Exit(0) // the test is gone
	}()
	var clients []redis.UniversalClient
	for addr := range strings.FieldsSeq(os.Getenv(childNodes)) {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: addr}))
	}
	ttl, err := time.ParseDuration(os.Getenv(childTTL))
	if err != nil {
		return err
	}
	var locker *quorlock.Locker
	if len(clients) == 1 {
		locker, err = single.New(clients[0], quorlock.WithTTL(ttl))
	} else {
		locker, err = redlock.New(clients, quorlock.WithTTL(ttl))
	}
	if err != nil {
		return err
	}

	ctx := context.Background()
	// A queue entry lasts twice the node timeout, so with a long TTL it outlasts the test.
	lease, err := locker.Mutex("job", quorlock.WithNodeTimeout(ttl/3)).Lock(ctx)
	if err != nil {
		return err
	}
	fence, err := lease.Fence(ctx)
	if err != nil {
		return err
	}
	fmt.Println("holding")
	for text := range orders {
		accepted, err := write(ctx, clients[0], fence, text)
		if err != nil {
			return err
		}
		fmt.Printf("accepted=%t lost=%t\n", accepted, errors.Is(lease.Err(), quorlock.ErrLost))
	}
	return nil
}

// write stores text in a resource that refuses a fence below the highest it has seen.
func write(ctx context.Context, store redis.UniversalClient, fence int64, text string) (bool, error) {
	return store.Eval(ctx, `
		if tonumber(redis.call('HGET', KEYS[1], 'fence') or 0) > tonumber(ARGV[1]) then return 0 end
		redis.call('HSET', KEYS[1], 'fence', ARGV[1], 'text', ARGV[2])
		return 1`, []string{"resource"}, fence, text).Bool()
}

type child struct {
	scene
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

func (s scene) spawn(ttl time.Duration) *child {
	cmd := exec.CommandContext(s.Ctx, os.Args[0])
	cmd.Env = append(os.Environ(), childNodes+"="+strings.Join(s.Addrs(), " "), childTTL+"="+ttl.String())
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(s, err)
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	c := &child{s, cmd, in, bufio.NewScanner(out)}
	s.Cleanup(c.kill)
	return c
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

func (c *child) signal(sig syscall.Signal) { require.NoError(c, c.cmd.Process.Signal(sig)) }

func (c *child) says(want string) {
	c.Helper()
	require.True(c, c.out.Scan(), "the child has ended")
	require.Equal(c, want, c.out.Text())
}

func (c *child) writes(text string) {
	_, err := fmt.Fprintln(c.in, text)
	require.NoError(c, err)
}

func TestAKilledHoldersLockIsFreeWithinATTL(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		locker := s.locker()
		holder := s.spawn(shortTTL)
		holder.says("holding")
		time.Sleep(shortTTL) // only renewal keeps the lock this long
		s.Refused(locker.Mutex("job"))

		holder.kill()
		status, err := locker.Inspect(s.Ctx, "job")
		require.NoError(s, err)
		assert.LessOrEqual(s, status.TTL, shortTTL)
		// No message announces an expiry, and this waiter does not poll: it goes by the key's time left.
		s.Lock(locker.Mutex("job", noPolling))
	})
}

func TestAPausedHoldersFencedWriteIsRejected(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		locker := s.locker()
		holder := s.spawn(shortTTL)
		holder.says("holding")
		holder.writes("first")
		holder.says("accepted=true lost=false")

		holder.signal(syscall.SIGSTOP)
		lease := s.Lock(locker.Mutex("job"))
		accepted, err := write(s.Ctx, s.Admins[0], s.Fence(lease), "second")
		require.NoError(s, err)
		require.True(s, accepted)

		holder.writes("stale")
		holder.signal(syscall.SIGCONT)
		holder.says("accepted=false lost=true")
		assert.Equal(s, "second", s.Servers[0].Do("hget", "resource", "text"))
		s.Renew(lease)
	})
}

func TestAKilledFirstWaiterDoesNotDelayTheNext(t *testing.T) {
	onOneAndFiveNodes(t, func(s scene) {
		held := s.Lock(s.locker().Mutex("job"))
		s.awaitCopies("job", len(s.Servers))
		first := s.spawn(3 * time.Minute)
		s.awaitListeners(1)
		next := s.Wait(s.locker(), "job")
		s.awaitListeners(2)
		next.StopPolling(s.Servers...)

		first.kill()
		for _, server := range s.Servers {
			rig.Eventually(s, "the server to see the hang-up", func() bool { return server.Subscriptions() == 1 })
		}
		s.Unlock(held)
		next.Lease()
	})
}

// listening matches a queue entry whose waiter was subscribed when it queued.
var listening = regexp.MustCompile(` w \d+ \d+ 1 `)

func (s scene) awaitListeners(n int) {
	s.Helper()
	for _, server := range s.Servers {
		rig.Eventually(s, "the queue", func() bool {
			return len(listening.FindAllString(server.Do("zrange", "__quorlock__:queue:job", 0, -1), -1)) == n
		})
	}
}
