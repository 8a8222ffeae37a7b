//go:build unix

package single_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// newLocker returns a Locker whose leases do not expire within a test, and whose timeout suits a busy machine.
func newLocker(s rig.Story, client redis.UniversalClient, opts ...quorlock.Option) *quorlock.Locker {
	return lockerOn(s, []redis.UniversalClient{client}, opts...)
}

func lockerOn(s rig.Story, clients []redis.UniversalClient, opts ...quorlock.Option) *quorlock.Locker {
	defaults := []quorlock.Option{quorlock.WithTTL(2 * time.Minute), quorlock.WithNodeTimeout(3 * time.Second)}
	return rig.NewLocker(s, clients, append(defaults, opts...)...)
}

// connect returns a Locker that has used addr once, and so knows of its replicas.
func connect(s rig.Story, addr string, opts ...quorlock.Option) *quorlock.Locker {
	return warm(s, newLocker(s, rig.Clients(s, addr)[0], opts...))
}

func warm(s rig.Story, locker *quorlock.Locker) *quorlock.Locker {
	s.Helper()
	s.Unlock(s.Lock(locker.Mutex("warm-up")))
	return locker
}

func has(s rig.Story, server *rig.Server, key string) bool {
	return slices.Contains(keys(s, server), key)
}

// keys works on any cluster node, where EXISTS would be redirected.
func keys(s rig.Story, server *rig.Server) []string {
	all, err := server.Admin().Keys(s.Ctx, "*").Result()
	require.NoError(s, err)
	return all
}

// calls returns how often server has run command.
func calls(server *rig.Server, command string) (n int) {
	_, _ = fmt.Sscanf(server.Info("cmdstat_"+command), "calls=%d", &n)
	return n
}

// run runs a command that is written as one line.
func run(server *rig.Server, line string) {
	var args []any
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	server.Do(args...)
}

// useEverything takes two Lockers through every feature, on names that start with name.
func useEverything(s rig.Story, a, b *quorlock.Locker, name string) {
	s.Helper()
	first := s.Lock(a.Mutex(name))
	s.Refused(b.Mutex(name))
	s.Renew(first)
	fence := s.Fence(first)
	status, err := b.Inspect(s.Ctx, name)
	require.NoError(s, err)
	require.True(s, status.Held)

	require.ErrorIs(s, s.Wait(b, name).GiveUp(), quorlock.ErrLocked)
	waiter := s.Wait(b, name)
	s.Unlock(first)
	second := waiter.Lease()
	require.Greater(s, s.Fence(second), fence)

	token, err := second.Detach()
	require.NoError(s, err)
	resumed, err := a.Resume(s.Ctx, name, token)
	require.NoError(s, err)
	s.Unlock(resumed)

	readers := []*quorlock.Lease{s.Lock(a.RWMutex(name).RLocker()), s.Lock(b.RWMutex(name).RLocker())}
	s.Refused(a.Mutex(name))
	status, err = a.Inspect(s.Ctx, name)
	require.NoError(s, err)
	require.Equal(s, 2, status.Readers)
	for _, reader := range readers {
		s.Renew(reader)
		s.Unlock(reader)
	}

	both := s.Lock(a.MultiMutex([]string{name, name + "2"}, quorlock.WithMinHold(time.Minute)))
	require.Greater(s, s.Fence(both), fence)
	s.Unlock(both)
	s.Refused(b.Mutex(name))
	require.NoError(s, b.ForceUnlock(s.Ctx, name))
	s.Unlock(s.Lock(b.Mutex(name)))
}

// handOver checks that a release reaches a waiter by message. Its subscription is on one of servers.
func handOver(s rig.Story, a, b *quorlock.Locker, name string, servers ...*rig.Server) {
	s.Helper()
	held := s.Lock(a.Mutex(name))
	waiter := s.Wait(b, name)
	waiter.StopPolling(servers...)
	s.Unlock(held)
	s.Unlock(waiter.Lease())
}

// awaitRenewal waits until lease can be renewed again, and fails if it is lost first.
func awaitRenewal(s rig.Story, lease *quorlock.Lease) {
	s.Helper()
	rig.Eventually(s, "a renewal", func() bool { return lease.Extend(s.Ctx, 0) == nil || lease.Err() != nil })
	require.NoError(s, lease.Err())
}

func TestMain(m *testing.M) {
	rig.Widen()
	m.Run()
}
