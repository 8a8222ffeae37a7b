//go:build unix

package scenarios_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// hosted is the ways in which a service differs from a plain server.
var hosted = map[string]gateway.Options{
	"plain":              {},
	"no INFO in scripts": {NoInfoInScripts: true},
	"no run id":          {NoRunID: true},
}

type gateways []*gateway.Gateway

// gateways returns a gateway in front of each node.
func (s scene) gateways(options gateway.Options) (all gateways) {
	for _, server := range s.Servers {
		all = append(all, rig.Gateway(s, options, server))
	}
	return all
}

func (all gateways) addrs() (addrs []string) {
	for _, g := range all {
		addrs = append(addrs, g.Addr())
	}
	return addrs
}

func (all gateways) clients(s scene) []redis.UniversalClient { return rig.Clients(s, all.addrs()...) }

// split is the ways in which one address has more than one keyspace. Each starts an address for each node of s.
var split = map[string]func(s scene) (addrs []string){
	"sharding proxy": func(s scene) (addrs []string) {
		for _, server := range s.Servers {
			addrs = append(addrs, rig.Gateway(s, gateway.Options{}, server, rig.Start(s)).Addr())
		}
		return addrs
	},
	"twemproxy": func(s scene) (addrs []string) {
		rig.NeedGoRedis(s)
		for _, server := range s.Servers {
			addrs = append(addrs, rig.Twemproxy(s, server, rig.Start(s)).Addr())
		}
		return addrs
	},
	"CROSSSLOT": func(s scene) (addrs []string) {
		for range s.Servers {
			addrs = append(addrs, rig.StartCluster(s, 1, false).Addrs()...)
		}
		return addrs
	},
}

// onSplitKeyspaces runs story with two Lockers, for each kind of split and each backend.
func onSplitKeyspaces(t *testing.T, story func(s scene, a, b *quorlock.Locker)) {
	forEach(t, split, func(t *testing.T, start func(scene) []string) {
		onBothBackends(t, func(s scene) {
			addrs := start(s)
			open := func() *quorlock.Locker {
				return s.lockerOn(rig.ClientsWithoutHello(s, addrs...), s.lasting(time.Minute, quorlock.WithNodeTimeout(rig.Patience))...)
			}
			story(s, open(), open())
		})
	})
}

// Where keys need records, first attempts go by another script.
func TestNamesThatAreTakenTogetherStayLockedOnASplitKeyspaceThatEvicts(t *testing.T) {
	onSplitKeyspaces(t, func(s scene, a, b *quorlock.Locker) {
		s.everywhere("config set maxmemory 64mb")
		s.everywhere("config set maxmemory-policy volatile-lru")
		s.Lock(a.Mutex("first use"))
		var names []string
		for range 20 {
			names = append(names, freshName())
		}
		s.Lock(a.MultiMutex(names))
		for _, name := range names {
			s.Refused(b.Mutex(name))
		}
	})
}

func TestNamesThatAreTriedTogetherStayLockedOnASplitKeyspace(t *testing.T) {
	onSplitKeyspaces(t, func(s scene, a, b *quorlock.Locker) {
		var names []string
		var leases []*quorlock.Lease
		for i := range 20 {
			names = append(names, fmt.Sprint("job", i))
			leases = append(leases, s.Lock(a.Mutex(names[i])))
		}
		var callers sync.WaitGroup
		for _, name := range names {
			for _, side := range sides {
				callers.Go(func() {
					_, err := side(b, name).TryLock(s.Ctx)
					assert.ErrorIs(s, err, quorlock.ErrLocked)
				})
			}
			callers.Go(func() {
				_, err := b.MultiMutex([]string{freshName(), name}).TryLock(s.Ctx)
				assert.ErrorIs(s, err, quorlock.ErrLocked)
			})
		}
		callers.Wait()

		for _, lease := range leases {
			callers.Go(func() { assert.NoError(s, errors.Join(lease.Extend(s.Ctx, 0), lease.Unlock(s.Ctx))) })
		}
		callers.Wait()
		s.Lock(b.MultiMutex(names))
		for _, name := range names {
			s.Refused(a.Mutex(name))
		}
	})
}

func TestEveryFeatureWorksOnASplitKeyspace(t *testing.T) {
	onSplitKeyspaces(t, func(s scene, a, b *quorlock.Locker) {
		for _, name := range []string{"job", "task", "{tag}job"} {
			s.UseEverything(a, b, name)
		}
	})
}

func TestListIsWholeOrAClearErrorOnASplitKeyspace(t *testing.T) {
	onSplitKeyspaces(t, func(s scene, a, b *quorlock.Locker) {
		want := []string{"job1", "job2", "job3", "job4"}
		s.Lock(a.MultiMutex(want))
		var names []string
		for status, err := range b.List(s.Ctx, "job") {
			if err != nil {
				assert.ErrorContains(s, err, "SCAN")
				return
			}
			names = append(names, status.Name)
		}
		assert.ElementsMatch(s, want, names)
	})
}

func TestEveryFeatureWorksOnAHostedService(t *testing.T) {
	forEach(t, hosted, func(t *testing.T, options gateway.Options) {
		onBothBackends(t, func(s scene) {
			s.Servers[0].Replica()
			gateways := s.gateways(options)
			slow := s.lasting(time.Minute, quorlock.WithNodeTimeout(short))
			a, b := s.lockerOn(gateways.clients(s), slow...), s.lockerOn(gateways.clients(s), slow...)
			s.UseEverything(a, b, "job")
			s.HandOver(a, b, "job", s.Servers...)
		})
	})
}

func TestReadersKeepAWriterOutWhereSETNXOverwritesOtherTypes(t *testing.T) {
	onBothBackends(t, func(s scene) {
		gateways := s.gateways(gateway.Options{NXSeesOnlyStrings: true})
		slow := s.lasting(time.Minute, quorlock.WithNodeTimeout(short))
		a, b := s.warm(s.lockerOn(gateways.clients(s), slow...)), s.warm(s.lockerOn(gateways.clients(s), slow...))
		for name, ttl := range map[string]time.Duration{"short": time.Minute, "long": time.Hour} {
			s.Lock(a.RWMutex(name).RLocker())
			s.Refused(b.Mutex(name, quorlock.WithTTL(ttl)))
		}
	})
}

func TestARestartBehindAProxyThatKeepsConnectionsAdmitsNoSecondHolder(t *testing.T) {
	forEach(t, map[string]gateway.Options{"plain": {}, "no INFO in scripts": {NoInfoInScripts: true}}, func(t *testing.T, options gateway.Options) {
		s := newScene(t, 1)
		gateways := s.gateways(options)
		a, b := s.warm(s.lockerOn(gateways.clients(s))), s.warm(s.lockerOn(gateways.clients(s)))
		s.Servers[0].Snapshot()
		lease := s.Lock(a.Mutex("job"))
		s.Servers[0].Restore()
		s.keepsOut(b, held{"job": lease})
		assert.NoError(s, lease.Err())
	})
}

func TestARestartOfAShardFromASnapshotAdmitsNoSecondHolder(t *testing.T) {
	s := newScene(t, 1)
	shards := []*rig.Server{s.Servers[0], rig.Start(s)}
	g := rig.Gateway(s, gateway.Options{}, shards...)
	slow := s.lasting(time.Hour, quorlock.WithNodeTimeout(rig.Patience))
	open := func() *quorlock.Locker { return s.lockerOn(rig.Clients(s, g.Addr()), slow...) }
	a, shard := open(), shards[g.Shard("job")]
	s.Unlock(s.Lock(a.Mutex("job")))
	shard.Snapshot()
	lease := s.Lock(a.Mutex("job"))
	shard.Restore()
	_ = s.Fails(open().Mutex("job"), quorlock.ErrUnavailable)
	s.Renew(lease)
}

func TestTheSearchForShardsDoesNotTimeOutOnASlowProxy(t *testing.T) {
	s := newScene(t, 1)
	slow := s.tap(rig.Gateway(s, gateway.Options{}, s.Servers[0], rig.Start(s)))
	slow.toll = 6 * time.Millisecond
	locker := rig.Open(s, []driver.Node{slow}, s.lasting(time.Minute, quorlock.WithNodeTimeout(2*time.Second))...)
	_, err := locker.Mutex("job").TryLock(s.Ctx)
	assert.NoError(s, err)
}
