//go:build unix

package single_test

import (
	"fmt"
	"slices"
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
