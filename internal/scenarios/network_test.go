//go:build unix

package scenarios_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestALeaseAndItsWaiterFollowAnAddressThatMoves(t *testing.T) {
	onBothBackends(t, func(s scene) {
		var replicas []*rig.Server
		for _, master := range s.Servers {
			replicas = append(replicas, master.Replica())
		}
		a, b := s.process(), s.process()
		lease := s.Lock(a.Mutex("job"))
		waiter := s.Wait(b.Locker, "job")

		for i, master := range s.Servers {
			replicas[i].Promote()
			a.Links[i].Move(replicas[i].Addr())
			b.Links[i].Move(replicas[i].Addr())
			master.Follow(replicas[i])
		}
		s.lives(lease)
		s.keepsOut(b.Locker, held{"job": lease})
		waiter.StopPolling(replicas...)
		require.False(s, waiter.Returned())
		s.Unlock(lease)
		waiter.Lease()
	})
}

// burst locks and unlocks many names at once.
func (s scene) burst(locker *quorlock.Locker, callers int) {
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			if lease, err := locker.Mutex(freshName()).TryLock(s.Ctx); assert.NoError(s, err) {
				assert.NoError(s, lease.Unlock(s.Ctx))
			}
		})
	}
	running.Wait()
}

// openManyConnections makes p use as many connections as it ever will, and fills its clients' pools too.
func (s scene) openManyConnections(p *rig.Process) {
	p.Links.Each(func(link *proxy.Proxy) { link.Delay(30 * time.Millisecond) })
	var running sync.WaitGroup
	for range 10 {
		running.Go(func() { s.burst(p.Locker, 5) })
		for _, client := range p.Clients {
			running.Go(func() { client.Ping(s.Ctx) })
			running.Go(func() {
				_, _ = client.Pipelined(s.Ctx, func(pipe redis.Pipeliner) error { return pipe.Ping(s.Ctx).Err() })
			})
		}
		time.Sleep(3 * time.Millisecond) // so that the calls do not share one batch
	}
	running.Wait()
	p.Links.Each(func(link *proxy.Proxy) { link.Delay(0) })
}

func TestANATThatDropsEveryConnectionCostsAtMostOneCall(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(s.lasting(2 * short)...)
		lease := s.Lock(a.Mutex("job"))
		s.openManyConnections(a)
		a.Links.Each((*proxy.Proxy).ForgetOpen)

		failures := 0
		for range 5 {
			if !s.grants(a.Locker) {
				failures++
			}
		}
		assert.LessOrEqual(s, failures, 1)
		s.lives(lease)
	})
}

func TestRenewalAloneRecoversFromANAT(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(quorlock.WithNodeTimeout(700 * time.Millisecond))
		lease := s.Lock(a.Mutex("job"))
		s.openManyConnections(a)
		a.Links.Each((*proxy.Proxy).ForgetOpen)
		s.lives(lease)
	})
}

func TestAReleaseThatANATSwallowsIsSentAgain(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(s.lasting(time.Hour)...)
		lease := s.Lock(a.Mutex("job"))
		s.openManyConnections(a)
		a.Links.Each((*proxy.Proxy).ForgetOpen)
		_ = lease.Unlock(s.Ctx)
		s.awaitCopies("job", 0)
	})
}

func subscribers(server *rig.Server) int {
	return strings.Count(server.Do("client", "list", "type", "pubsub"), "addr=") / 2 // and laddr=
}

func TestASubscriptionThatDiesSilentlyIsReplaced(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a, b := s.process(s.lasting(time.Hour)...), s.process(s.lasting(time.Hour)...)
		lease := s.Lock(a.Mutex("job"))
		waiter := s.Wait(b.Locker, "job")
		awaitSubscribers := func(n int) {
			for _, server := range s.Servers {
				s.poll("a new subscription", func() bool { return subscribers(server) == n })
			}
		}
		awaitSubscribers(1)
		b.Links.Each((*proxy.Proxy).ForgetSubscribed)
		awaitSubscribers(2) // the servers still count the dead one

		waiter.StopPolling(s.Servers...)
		s.Unlock(lease)
		waiter.Lease()
	})
}

func TestALeaseLivesWhenEveryAnswerComesAfterTheNodeTimeout(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(s.lasting(5*time.Second, quorlock.WithNodeTimeout(500*time.Millisecond))...)
		lease := s.Lock(a.Mutex("job"))
		s.everywhere("script flush") // so that the first renewal needs two round trips
		a.Links.Each(func(link *proxy.Proxy) { link.Delay(300 * time.Millisecond) })
		s.lives(lease)
		s.lives(lease)
	})
}

func TestASlowHandshakeIsNotChargedToTheNode(t *testing.T) {
	onBothBackends(t, func(s scene) {
		s.process()
		a := s.newcomer(s.lasting(time.Minute)...)
		a.Links.Each(func(link *proxy.Proxy) { link.DelayHandshake(1300 * time.Millisecond) })
		lease, err := a.Mutex("job").TryLock(s.Ctx)
		require.NoError(s, err)
		s.everywhere("client kill type normal")
		s.Renew(lease)
	})
}

func TestAResumedLeaseIsReleasedOnANodeThatWasSlowToConnect(t *testing.T) {
	s := newScene(t, 3)
	token, err := s.Lock(s.process(s.lasting(time.Hour)...).Mutex("job")).Detach()
	require.NoError(s, err)
	s.awaitCopies("job", 3)
	b := s.newcomer(s.lasting(time.Hour, quorlock.WithNodeTimeout(rig.Patience))...)
	b.Links[2].Set(proxy.Stalled)
	lease, err := b.Resume(s.Ctx, "job", token)
	require.NoError(s, err)
	s.Unlock(lease)
	b.Links[2].Set(proxy.Open)
	s.awaitCopies("job", 0)
}

func TestCancellationDoesNotWaitForAHandshake(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.newcomer(s.lasting(time.Hour, quorlock.WithNodeTimeout(10*time.Minute))...)
		a.Links.Set(proxy.Stalled)
		ctx, cancel := context.WithCancel(s.Ctx)
		var returned atomic.Bool
		go func() {
			_, err := a.Mutex("job").Lock(ctx)
			assert.ErrorIs(s, err, context.Canceled)
			returned.Store(true)
		}()
		rig.Eventually(s, "a connection", func() bool { return a.Links.Sum((*proxy.Proxy).Connections) > 0 })
		cancel()
		rig.Eventually(s, "Lock to return", returned.Load)
		a.Links.Set(proxy.Open)
	})
}

func TestALeaseLivesThroughAnOutageShorterThanItsValidity(t *testing.T) {
	const outage = 2 * time.Second
	linksAre := func(state proxy.State) func(scene, *rig.Process) {
		return func(_ scene, p *rig.Process) {
			p.Links.Set(state)
			time.Sleep(outage)
			p.Links.Set(proxy.Open)
		}
	}
	forEach(t, map[string]func(scene, *rig.Process){
		"refused connections": linksAre(proxy.Refusing),
		"stalled connections": linksAre(proxy.Stalled),
		"lost packets":        linksAre(proxy.Blackhole),
		"paused writes": func(s scene, _ *rig.Process) {
			s.everywhere(fmt.Sprint("client pause ", outage.Milliseconds(), " write"))
		},
	}, func(t *testing.T, disturb func(scene, *rig.Process)) {
		onBothBackends(t, func(s scene) {
			a := s.process(s.lasting(4500*time.Millisecond, quorlock.WithNodeTimeout(300*time.Millisecond))...)
			lease := s.Lock(a.Mutex("job"))
			disturb(s, a)
			s.lives(lease)
		})
	})
}

func TestNoCallFailsOverHousekeepingOnTheServer(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(s.lasting(time.Minute)...)
		lease := s.Lock(a.Mutex("job"))
		for _, command := range []string{"client kill type normal", "script flush"} {
			s.openManyConnections(a)
			s.everywhere(command)
			s.burst(a.Locker, 20)
			s.everywhere(command)
			s.Renew(lease)
		}
	})
}

// Newer versions of go-redis ask for this notice, and then raise the connection's timeouts to 10 s.
func TestAMaintenanceNoticeDoesNotStretchTheNodeTimeout(t *testing.T) {
	onBothBackends(t, func(s scene) {
		gateways := s.gateways(gateway.Options{Maintenance: true})
		a := s.warm(s.lockerOn(gateways.clients(s), s.lasting(time.Minute)...))
		lease := s.Lock(a.Mutex("job"))
		for _, g := range gateways {
			g.Push("FAILING_OVER", "1")
		}
		for range 50 { // a lone caller, whose calls may be sent on its own goroutine
			require.True(s, s.grants(a))
			time.Sleep(time.Millisecond)
		}
		for _, server := range s.Servers {
			server.Freeze()
		}
		start := time.Now()
		assert.ErrorIs(s, lease.Unlock(s.Ctx), quorlock.ErrUnavailable)
		assert.Less(s, time.Since(start), 5*time.Second)
		for _, server := range s.Servers {
			server.Thaw()
		}
		s.awaitCopies("job", 0)
	})
}
