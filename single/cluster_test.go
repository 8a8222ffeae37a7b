//go:build unix

package single_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

type clustered struct {
	rig.Story
	*rig.Cluster
}

func startCluster(t *testing.T, masters int, replicas bool) clustered {
	return clustered{rig.NewStory(t), rig.StartCluster(t, masters, replicas)}
}

func (s clustered) client(options redis.ClusterOptions) *redis.ClusterClient {
	options.Addrs = s.Addrs()
	return rig.Closing(s, redis.NewClusterClient(&options))
}

func (s clustered) locker(opts ...quorlock.Option) *quorlock.Locker {
	return warm(s.Story, newLocker(s.Story, s.client(redis.ClusterOptions{}), opts...))
}

func TestConcurrentCallersSpanSlotsAndMasters(t *testing.T) {
	s := startCluster(t, 3, false)
	lockers := []*quorlock.Locker{s.locker(), s.locker()}
	var sections [50]rig.Section
	var callers sync.WaitGroup
	for i := range 2 * len(sections) {
		callers.Go(func() {
			for range 10 {
				assert.NoError(s, quorlock.Do(s.Ctx, lockers[i%2].Mutex(fmt.Sprint("job", i/2)), func(context.Context) error {
					sections[i/2].Pass(s)
					return nil
				}))
			}
		})
	}
	callers.Wait()
	for _, master := range s.Masters {
		assert.Greater(s, calls(master, "del"), 50)
		assert.Empty(s, master.Info("errorstat_MOVED"))
	}
	s.HandOver(lockers[0], lockers[1], "job", s.Masters...)
}

func isMarker(key string) bool { return strings.HasSuffix(key, "}marker") }

func TestAnyNameHasItsCompanionKeysInItsSlot(t *testing.T) {
	s := startCluster(t, 3, false)
	names := []string{"job", "{job}", "{u1}:x", "{{a}}", "a{b", "a}b", "x{}y", "{}{z}", "}", "{", "\x00\xff\r\n ", "ключ"}
	for _, prefix := range []string{"", "app:", "{app}:", "a}b:"} {
		flushed := single.WithQuarantine(0)
		a, b := s.locker(quorlock.WithPrefix(prefix), flushed), s.locker(quorlock.WithPrefix(prefix), flushed)
		for _, name := range names {
			for _, master := range s.Masters {
				master.Flush()
			}
			token, err := s.Lock(a.Mutex(name)).Detach()
			require.NoError(s, err)
			lease, err := a.Resume(s.Ctx, name, token)
			require.NoError(s, err)
			s.Fence(lease)
			waiter := s.Wait(b, name)

			var all []string
			for _, master := range s.Masters {
				all = append(all, keys(s.Story, master)...)
			}
			all = slices.DeleteFunc(all, isMarker)
			require.Len(s, all, 4, "the lock, its queue, its counter and the spent token")
			require.Contains(s, all, prefix+name)
			for _, key := range all {
				assert.True(s, strings.HasPrefix(key, prefix), "%q", key)
				assert.Equal(s, s.Slot(prefix+name), s.Slot(key), "%q beside %q", key, prefix+name)
			}
			s.Unlock(lease)
			s.Unlock(waiter.Lease())
		}
	}
	for _, prefix := range []string{"a{", "{}"} {
		_, err := single.New(s.client(redis.ClusterOptions{}), quorlock.WithPrefix(prefix))
		assert.ErrorIs(s, err, quorlock.ErrInvalid)
	}
}

func TestLocksWorkInAHalfMigratedSlot(t *testing.T) {
	for name, target := range map[string]func(clustered) *rig.Server{
		"to an old master":          func(s clustered) *rig.Server { return s.Masters[1] },
		"to a master without slots": func(s clustered) *rig.Server { return s.AddMaster() },
	} {
		t.Run(name, func(t *testing.T) {
			s := startCluster(t, 2, false)
			a, b := s.locker(), s.locker()
			tag := "{" + s.NameOn(0, "tag") + "}"
			leases := map[string]*quorlock.Lease{}
			for _, name := range []string{"before", "after", "throughout"} {
				leases[name] = s.Lock(a.Mutex(tag + name))
			}
			early := s.Wait(b, tag+"throughout")
			passOn := func(name string, held *quorlock.Lease) {
				s.Refused(b.Mutex(name))
				s.Renew(held)
				waiter := s.Wait(b, name)
				s.Unlock(held)
				next := waiter.Lease()
				s.Refused(a.Mutex(name))
				s.Unlock(next)
			}

			migration := s.Migrate(s.Slot(tag), s.Masters[0], target(s))
			passOn(tag+"before", leases["before"])
			passOn(tag+"new", s.Lock(a.Mutex(tag+"new")))

			migration.MoveKey(tag + "throughout") // its queue stays behind
			s.Renew(leases["throughout"])
			s.Refused(s.locker().Mutex(tag + "throughout"))

			migration.MoveKeys()
			passOn(tag+"after", leases["after"])

			migration.Finish()
			s.Renew(leases["throughout"])
			require.False(s, early.Returned())
			s.Unlock(leases["throughout"])
			s.Unlock(early.Lease())
			s.UseEverything(a, b, tag+"job")
		})
	}
}

func TestFencesRiseAcrossAMigration(t *testing.T) {
	s := startCluster(t, 2, false)
	locker, name := s.locker(), s.NameOn(0, "job")
	lease := s.Lock(locker.Mutex(name))
	s.Fence(lease)
	s.Unlock(lease)
	// Far ahead of the clock, so that only the counter itself can keep the numbers rising.
	last, counter := int64(1<<52), slices.DeleteFunc(keys(s.Story, s.Masters[0]), isMarker)[0]
	s.Masters[0].Do("set", counter, last)
	rises := func(lease *quorlock.Lease) {
		fence := s.Fence(lease)
		require.Greater(s, fence, last)
		last = fence
		s.Unlock(lease)
	}

	lease = s.Lock(locker.Mutex(name))
	migration := s.Migrate(s.Slot(name), s.Masters[0], s.Masters[1])
	rises(lease)

	lease = s.Lock(locker.Mutex(name))
	_, err := lease.Fence(s.Ctx)
	require.ErrorIs(s, err, quorlock.ErrUnavailable, "the lock and the counter are on different masters")
	migration.MoveKeys()
	rises(lease)

	migration.Finish()
	rises(s.Lock(locker.Mutex(name)))
}

// Moving a key fails the test if both masters have it.
func TestASlotMovesToAndFroUnderContention(t *testing.T) {
	s := startCluster(t, 2, false)
	name := s.NameOn(0, "job")
	var section rig.Section
	var passes atomic.Int32
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(s.Ctx)
	defer callers.Wait()
	defer stop()
	for range 4 {
		m := s.locker(quorlock.WithTTL(8 * time.Second)).Mutex(name)
		callers.Go(func() {
			for ctx.Err() == nil {
				lease, err := m.Lock(ctx)
				if err != nil {
					assert.ErrorIs(s, err, context.Canceled)
					return
				}
				section.Pass(s)
				passes.Add(1)
				assert.NoError(s, lease.Unlock(ctx))
			}
		})
	}
	progress := func() {
		goal := passes.Load() + 10
		rig.Eventually(s, "more locks", func() bool { return passes.Load() >= goal })
	}
	for i := range 6 {
		migration := s.Migrate(s.Slot(name), s.Masters[i%2], s.Masters[1-i%2])
		progress()
		migration.MoveKeys()
		progress()
		migration.Finish()
		progress()
	}
}

func TestALeaseSurvivesTheFailoverOfItsClusterMaster(t *testing.T) {
	for fault, breakDown := range map[string]func(*rig.Server){"killed": (*rig.Server).Kill, "frozen": (*rig.Server).Freeze} {
		t.Run(fault, func(t *testing.T) {
			s := startCluster(t, 3, true)
			for _, node := range s.Servers() {
				node.Run("config set cluster-require-full-coverage no")
			}
			// Nothing may depend on the client's own timeout: its search for the new master can ask the frozen one.
			client := s.client(redis.ClusterOptions{ReadTimeout: time.Hour})
			a, b := warm(s.Story, newLocker(s.Story, client, quorlock.WithNodeTimeout(time.Second))), s.locker()
			name, elsewhere := s.NameOn(0, "job"), s.NameOn(1, "job")
			held := s.Lock(a.Mutex(name))
			fence := s.Fence(held)
			waiter := s.Wait(b, name)

			breakDown(s.Masters[0])
			broken := time.Now()
			var promoted time.Time
			var slowest time.Duration
			var watch sync.WaitGroup
			watch.Go(func() {
				for ; s.Ctx.Err() == nil && s.Replicas[0].Info("role") != "master"; time.Sleep(10 * time.Millisecond) {
					start := time.Now()
					lease, err := a.Mutex(elsewhere, quorlock.WithNodeTimeout(rig.Patience)).TryLock(s.Ctx)
					if assert.NoError(s, err) {
						assert.NoError(s, lease.Unlock(s.Ctx))
					}
					slowest = max(slowest, time.Since(start))
				}
				promoted = time.Now()
			})
			defer watch.Wait()
			awaitRenewal(s.Story, held)
			renewed := time.Now()
			watch.Wait()
			t.Logf("promoted after %v, renewed %v later; slowest lock on another master %v",
				promoted.Sub(broken), renewed.Sub(promoted), slowest)

			require.False(s, waiter.Returned())
			s.Unlock(held)
			assert.Greater(s, s.Fence(waiter.Lease()), fence)
		})
	}
}

func TestAFrozenMasterDelaysNoOtherMastersLocks(t *testing.T) {
	s := startCluster(t, 2, false)
	for _, master := range s.Masters {
		master.Run("config set cluster-node-timeout 600000")
	}
	locker := s.locker(quorlock.WithNodeTimeout(time.Hour))
	stuck, free := s.NameOn(0, "job"), s.NameOn(1, "job")
	s.Masters[0].Freeze()

	var callers sync.WaitGroup
	for i := range 20 {
		callers.Go(func() {
			_, err := locker.Mutex(fmt.Sprintf("{%s}%d", stuck, i)).Lock(s.Ctx)
			assert.NoError(s, err)
		})
		s.Unlock(s.Lock(locker.Mutex(free)))
	}
	s.Masters[0].Thaw()
	callers.Wait()
}

func TestEachClusterMasterWaitsForItsOwnReplica(t *testing.T) {
	s := startCluster(t, 2, true)
	a, b := s.locker(), s.locker()
	name, elsewhere := s.NameOn(0, "job"), s.NameOn(1, "job")
	s.HandOver(a, b, name, s.Masters...)
	held := s.Lock(a.Mutex(name))
	require.True(s, has(s.Story, s.Replicas[0], name))

	s.Replicas[0].Freeze()
	assert.ErrorIs(s, held.Extend(s.Ctx, 0), quorlock.ErrUnavailable)
	s.Unlock(held)
	_ = s.Fails(b.Mutex(name), quorlock.ErrUnavailable)
	assert.False(s, has(s.Story, s.Masters[0], name))
	s.Lock(b.Mutex(elsewhere))
}

func TestClusterClientsThatReadFromReplicasLockOnMasters(t *testing.T) {
	s := startCluster(t, 3, true)
	a := newLocker(s.Story, s.client(redis.ClusterOptions{ReadOnly: true}))
	b := newLocker(s.Story, s.client(redis.ClusterOptions{RouteByLatency: true}))
	name := s.NameOn(0, "job")
	s.UseEverything(a, b, name)
	s.HandOver(a, b, name, s.Servers()...)
	for _, replica := range s.Replicas {
		assert.Zero(s, calls(replica, "evalsha"))
	}

	// A demoted master runs these clients' scripts, where it would redirect any other's.
	held := s.Lock(a.Mutex(name))
	s.Replicas[0].Run("cluster failover")
	rig.Eventually(s, "the failover", func() bool {
		return s.Masters[0].Info("master_link_status") == "up" && has(s.Story, s.Masters[0], name) &&
			!slices.ContainsFunc(s.Masters, func(m *rig.Server) bool {
				return !strings.Contains(m.Do("cluster", "nodes"), "slave "+s.Replicas[0].ID())
			})
	})
	s.Masters[0].Run("client unpause") // Redis 6.2 stays paused for 10 s
	s.Renew(held)
	assert.ErrorContains(s, s.Fails(b.Mutex(name), quorlock.ErrUnavailable), "recovering from a failover")
	s.Unlock(held)
}

func TestAHandMadeSlotMapNeverSendsALockToAnotherServer(t *testing.T) {
	s := rig.NewStory(t)
	fleet := rig.Real(s, 2)
	client := rig.Closing(s, redis.NewClusterClient(&redis.ClusterOptions{
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{
				{Start: 0, End: 8191, Nodes: []redis.ClusterNode{{Addr: fleet.Servers[0].Addr()}}},
				{Start: 8192, End: 16383, Nodes: []redis.ClusterNode{{Addr: fleet.Servers[1].Addr()}}},
			}, nil
		},
	}))
	s.Lock(newLocker(s, client).Mutex("job"))
	for _, server := range fleet.Servers {
		if has(s, server, "job") {
			server.Kill()
		}
	}
	rival := newLocker(s, client).Mutex("job")
	for range 2 {
		_ = s.Fails(rival, quorlock.ErrUnavailable)
	}
}

func TestARedirectionWithoutAHostStaysOnTheSameHost(t *testing.T) {
	s := startCluster(t, 1, false)
	if s.Masters[0].Admin().ConfigSet(s.Ctx, "cluster-preferred-endpoint-type", "unknown-endpoint").Err() != nil {
		t.Skip("this server always names a host")
	}
	locker := warm(s.Story, newLocker(s.Story, s.client(redis.ClusterOptions{
		Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			assert.True(s, strings.HasPrefix(addr, "127.0.0.1:"), "dialled %q", addr)
			return net.Dial(network, addr)
		},
	})))
	added := s.AddMaster()
	s.Migrate(s.Slot("job"), s.Masters[0], added)
	s.Lock(locker.Mutex("job"))
	assert.True(s, has(s.Story, added, "job"))
}

// A redirection brings the Locker to the new master before its slot map has changed.
func TestAPromotedClusterMasterIsInQuarantineForALockerWithAnOldSlotMap(t *testing.T) {
	s := startCluster(t, 1, true)
	locker := s.locker()
	s.Replicas[0].Run("cluster failover takeover")
	rig.Eventually(s, "the demotion", func() bool { return s.Masters[0].Info("role") == "slave" })
	assert.ErrorContains(s, s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable), "recovering from a failover")
}

func TestALossIsKnownToNewProcessesAfterAMasterHasGotALowerSlot(t *testing.T) {
	s := startCluster(t, 2, false)
	name, locker := s.NameOn(1, "job"), s.locker()
	s.Unlock(s.Lock(locker.Mutex(name)))
	s.Migrate(5, s.Masters[0], s.Masters[1]).Finish()
	s.Masters[1].Flush()

	assert.ErrorContains(s, s.Fails(locker.Mutex(name), quorlock.ErrUnavailable), "quarantine")
	newcomer := newLocker(s.Story, s.client(redis.ClusterOptions{}))
	assert.ErrorContains(s, s.Fails(newcomer.Mutex(name), quorlock.ErrUnavailable), "quarantine")
}
