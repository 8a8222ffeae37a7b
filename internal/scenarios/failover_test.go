//go:build unix

package scenarios_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// monitored is a master with replicas under Sentinel.
type monitored struct {
	scene
	replicas []*rig.Server
	sentinel *rig.Server
}

func startSentinel(t *testing.T, replicas int) monitored {
	s := monitored{scene: newScene(t, 1)}
	for range replicas {
		s.replicas = append(s.replicas, s.Servers[0].Replica())
	}
	s.sentinel = rig.Sentinel(s, s.Servers[0])
	return s
}

func (s monitored) locker() *quorlock.Locker {
	client := rig.FailoverClient(s, &redis.FailoverOptions{MasterName: rig.MasterName, SentinelAddrs: []string{s.sentinel.Addr()}})
	return s.lockerOn([]redis.UniversalClient{client}, quorlock.WithNodeTimeout(400*time.Millisecond))
}

// failOver returns as soon as Sentinel has promoted a replica, which is before it tells its clients.
func (s monitored) failOver() (promoted *rig.Server) {
	rig.Eventually(s, "the failover to start", func() bool {
		return s.sentinel.Admin().Do(s.Ctx, "sentinel", "failover", rig.MasterName).Err() == nil
	})
	rig.Eventually(s, "a promotion", func() bool {
		for _, replica := range s.replicas {
			if replica.Info("role") == "master" {
				promoted = replica
			}
		}
		return promoted != nil
	})
	return promoted
}

// raceTheFailover has a take new names on the old master for as long as it can, while a rival tries each on the new one.
func (s monitored) raceTheFailover(a *quorlock.Locker, promoted *rig.Server, leases held) {
	rival := s.lockerOn(rig.Clients(s, promoted.Addr()))
	for i := range 5 {
		name := fmt.Sprint("late", i)
		ttl := []time.Duration{short, time.Minute}[i%2]
		if lease, err := a.Mutex(name, quorlock.WithTTL(ttl)).TryLock(s.Ctx); err == nil {
			leases[name] = lease
		}
		s.neverBeside(rival, leases)
	}
	s.keepsOut(rival, leases)
	s.poll("the first process to follow", func() bool { return s.grants(a) })
}

func TestAPlannedFailoverWithTwoReplicasAdmitsNoSecondHolder(t *testing.T) {
	s := startSentinel(t, 2)
	a := s.warm(s.locker())
	lease := s.Lock(a.Mutex("job", quorlock.WithTTL(10*time.Second)))
	s.raceTheFailover(a, s.failOver(), held{"job": lease})
	assert.NoError(s, lease.Err())
}

func TestAPlannedFailoverAdmitsNoSecondHolderBesideANewProcess(t *testing.T) {
	s := startSentinel(t, 1)
	s.warm(s.locker())
	promoted := s.failOver()
	s.raceTheFailover(s.locker(), promoted, held{})
}

func TestANewProcessKnowsThatTheLastReplicaHasJustLeft(t *testing.T) {
	s := newScene(t, 1)
	replica := s.Servers[0].Replica()
	s.process()
	replica.Promote()
	s.awaitReplicas(0)
	a := s.newcomer()
	assert.ErrorContains(s, s.Fails(a.Mutex("job"), quorlock.ErrUnavailable), "WithReplicaAcks")
	s.Lock(a.Mutex("job"))
}

func TestALongKeyNeedsEveryReplicaAndAShortOneNeedsOne(t *testing.T) {
	s := newScene(t, 1)
	s.Servers[0].Replica()
	second := s.Servers[0].Replica()
	a := s.process()
	lease := s.Lock(a.Mutex("held"))
	second.Freeze()
	assert.True(s, s.grants(a.Locker))
	_ = s.Fails(a.Mutex("job", quorlock.WithTTL(time.Minute)), quorlock.ErrUnavailable)
	_ = s.Fails(a.Mutex("job", quorlock.WithMinHold(time.Minute)), quorlock.ErrUnavailable)
	assert.ErrorIs(s, lease.Extend(s.Ctx, time.Minute), quorlock.ErrUnavailable)
}

func TestALongKeyNeedsAReplicaThatHasJustLeft(t *testing.T) {
	s := newScene(t, 1)
	s.Servers[0].Replica()
	second := s.Servers[0].Replica()
	a := s.process()
	second.Promote()
	s.awaitReplicas(1)
	long := quorlock.WithTTL(time.Minute)
	_ = s.Fails(s.newcomer().Mutex("job", long), quorlock.ErrUnavailable)
	_ = s.Fails(a.Mutex("job", long), quorlock.ErrUnavailable)
	assert.True(s, s.grants(a.Locker))
	s.Lock(a.Mutex("job", long))
}

func (s scene) awaitReplicas(n int) {
	rig.Eventually(s, "the master to notice", func() bool { return s.Servers[0].Info("connected_slaves") == fmt.Sprint(n) })
}

func TestAReplicaThatWasPromotedUncountedKeepsLongKeysOut(t *testing.T) {
	s := newScene(t, 1)
	a := s.process()
	promoted := s.lagging()
	s.awaitReplicas(0)
	lease := s.Lock(a.Mutex("job", quorlock.WithTTL(time.Minute), noRenewal))

	rival := s.lockerOn(rig.Clients(s, promoted.Addr()))
	s.poll("the quarantine of short keys to end", func() bool { return s.grants(rival) })
	_ = s.Fails(rival.Mutex("job", quorlock.WithTTL(time.Minute)), quorlock.ErrUnavailable)
	assert.NoError(s, lease.Err())
}

func TestALockerLeavesAMasterWhoseReplicaWasPromoted(t *testing.T) {
	type replicas struct {
		staying int
		counted bool // the one that is promoted
	}
	forEach(t, map[string]replicas{
		"uncounted": {0, false}, "uncounted beside another": {1, false}, "beside another": {1, true},
	}, func(t *testing.T, c replicas) {
		s := newScene(t, 1)
		for range c.staying {
			s.Servers[0].Replica()
		}
		a := s.process(s.lasting(time.Minute)...)
		promoted := s.Servers[0].Replica()
		if c.counted {
			s.warm(a.Locker)
		}
		promoted.Promote()
		s.awaitReplicas(c.staying)
		s.Lock(a.Mutex("before the address moves"))

		a.Links[0].Move(promoted.Addr())
		const ttl = 900 * time.Millisecond
		time.Sleep(ttl / 2)
		brief := a.Mutex("job", quorlock.WithTTL(ttl), quorlock.WithNodeTimeout(800*time.Millisecond))
		_ = s.Fails(brief, quorlock.ErrUnavailable)
	})
}

// Without INFO, only the marker shows that the master had a replica, and another process has ended that one's grace.
func TestALockerWithoutINFOLeavesAMasterWhoseReplicaWasPromoted(t *testing.T) {
	s := newScene(t, 1)
	promoted := s.Servers[0].Replica()
	const user = "acl setuser app on >secret ~* &* +@all -info"
	s.Servers[0].Run(user)
	promoted.Run(user)
	link := rig.Link(s, s.Servers[0].Addr())[0]
	client := rig.Closing(s, redis.NewClient(&redis.Options{Addr: link.Addr(), Username: "app", Password: "secret"}))
	a, other := s.warm(s.lockerOn([]redis.UniversalClient{client})), s.process()

	promoted.Promote()
	link.Move(promoted.Addr())
	s.poll("the grace to end", func() bool {
		_, _ = a.Inspect(s.Ctx, "job") // keeps its connection open
		return s.grants(other.Locker)
	})
	_ = s.Fails(a.Mutex("job"), quorlock.ErrUnavailable) // as the new master's grace only begins
}

// A replica without the marker would look like a new server once it is promoted, and grant at once.
func TestANewMarkerNeedsEveryReplica(t *testing.T) {
	s := newScene(t, 1)
	s.Servers[0].Replica()
	second := s.Servers[0].Replica()
	rig.Eventually(s, "both to acknowledge", func() bool { return !strings.Contains(s.Servers[0].Run("info replication"), ",offset=0,") })
	second.Freeze()
	a := s.newcomer()
	for range 2 {
		_ = s.Fails(a.Mutex("job"), quorlock.ErrUnavailable)
	}
	second.Thaw()
	s.Lock(a.Mutex("job"))
}

func TestAReplicaThatIsLoadingStallsNoLock(t *testing.T) {
	forEach(t, map[string]int{"alone": 0, "beside a healthy one": 1}, func(t *testing.T, healthy int) {
		s := newScene(t, 1)
		master := s.Servers[0]
		for range healthy {
			master.Replica()
		}
		a := s.process()
		lease := s.Lock(a.Mutex("job"))
		master.Do("eval", "for i = 1, 100 do redis.call('SET', 'data' .. i, i) end return 1", 0)
		loading := rig.Start(s, "--key-load-delay", "1000000")
		loading.Follow(master)
		rig.Eventually(s, "the replica to be listed as online", func() bool {
			return strings.Contains(master.Info(fmt.Sprint("slave", healthy)), "state=online")
		})

		s.lives(lease)
		for _, locker := range []*quorlock.Locker{a.Locker, s.newcomer().Locker} {
			assert.True(s, s.grants(locker))
			assert.True(s, s.grants(locker, quorlock.WithTTL(time.Minute)))
		}
	})
}

// lagging returns a promoted replica of node 0, which misses all writes from now on.
func (s scene) lagging() *rig.Server {
	replica := s.Servers[0].Replica()
	replica.Promote()
	return replica
}

// noAcks lets a test lose a key in a failover.
func (s scene) noAcks() []quorlock.Option {
	if s.isSingle() {
		return []quorlock.Option{single.WithReplicaAcks(0)}
	}
	return nil
}

func TestAFailoverBehindAProxyThatKeepsConnectionsAdmitsNoSecondHolder(t *testing.T) {
	forEach(t, hosted, func(t *testing.T, options gateway.Options) {
		onBothBackends(t, func(s scene) {
			gateways := s.gateways(options)
			open := func() *rig.Process {
				links := rig.Link(s, gateways.addrs()...)
				return &rig.Process{Locker: s.lockerOn(rig.Clients(s, links.Addrs()...), s.noAcks()...), Links: links}
			}
			a, b, newcomer := open(), open(), open()
			s.warm(a.Locker)
			replica := s.lagging()
			s.warm(b.Locker)
			overlapping(a, b)
			overlapping(a, newcomer)
			lease := s.Lock(a.Mutex("job"))

			s.Refused(b.Mutex("job"))
			gateways[0].FailOver(0, replica.Addr())
			s.neverBeside(b.Locker, held{"job": lease})
			s.keepsOut(newcomer.Locker, held{"job": lease})
		})
	})
}

// The run id and the open connections stay the same throughout.
func TestAServerThatIsDemotedAndPromotedAgainAdmitsNoSecondHolder(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a, b := s.process(s.noAcks()...), s.process(s.noAcks()...)
		stale := s.lagging()
		overlapping(a, b)
		lease := s.Lock(a.Mutex("job", noRenewal))

		s.Servers[0].Follow(stale)
		rig.Eventually(s, "the key to be lost", func() bool {
			return s.Servers[0].Info("master_link_status") == "up" && s.Servers[0].Do("exists", "job") == "0"
		})
		s.Servers[0].Promote()
		s.keepsOut(b.Locker, held{"job": lease})
	})
}

// A replica's uptime says nothing about when it missed a write.
func TestAPromotionIsNotExcusedByALongUptime(t *testing.T) {
	s := newScene(t, 1)
	brief := s.lasting(time.Second, single.WithReplicaAcks(0))
	replica := s.Servers[0].Replica()
	s.process(brief...)
	awaitUptime(s, replica, 8)
	replica.Promote()
	err := s.Fails(s.lockerOn(rig.Clients(s, replica.Addr()), brief...).Mutex("job"), quorlock.ErrUnavailable)
	assert.ErrorContains(s, err, "WithQuarantine")
}

func TestAFirstReplicaIsNoPromotion(t *testing.T) {
	s := newScene(t, 1)
	a := s.process()
	s.Servers[0].Replica()
	assert.True(s, s.grants(a.Locker))
	assert.True(s, s.grants(s.newcomer().Locker))
}
