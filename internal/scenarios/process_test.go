//go:build unix

package scenarios_test

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// block parks n of the application's calls on each client, half of them as pipelines, until the test ends.
func (s scene) block(clients []redis.UniversalClient, n int) {
	for _, client := range clients {
		for i := range n {
			go func() {
				if i%2 == 0 {
					client.BLPop(s.Ctx, 0, "jobs")
					return
				}
				_, _ = client.Pipelined(s.Ctx, func(pipe redis.Pipeliner) error { return pipe.BLPop(s.Ctx, 0, "jobs").Err() })
			}()
		}
	}
}

func (s scene) awaitBlocked(atLeast int) {
	for _, server := range s.Servers {
		rig.Eventually(s, "the application to block", func() bool {
			blocked, _ := strconv.Atoi(server.Info("blocked_clients"))
			return blocked >= atLeast
		})
	}
}

func TestAnApplicationThatFillsItsPoolsStarvesNoLock(t *testing.T) {
	onBothBackends(t, func(s scene) {
		const poolSize = 4
		clients := s.clients(redis.Options{PoolSize: poolSize, ReadTimeout: -1})
		a := s.warm(s.lockerOn(clients))
		lease := s.Lock(a.Mutex("job"))
		s.block(clients, 40) // enough for the separate pool that newer versions of go-redis keep for pipelines
		s.awaitBlocked(poolSize)

		s.lives(lease)
		s.HandOver(a, s.lockerOn(clients), "other", s.Servers...)
		s.Unlock(lease)
	})
}

func TestLocksStarveNoApplicationWithAPoolOfOne(t *testing.T) {
	onBothBackends(t, func(s scene) {
		clients := s.clients(redis.Options{PoolSize: 1, PoolTimeout: time.Second, MaxRetries: -1})
		a := s.warm(s.lockerOn(clients))
		lease := s.Lock(a.Mutex("job"))
		waiter := s.Wait(s.lockerOn(clients), "job")
		s.burst(a, 50)
		for _, client := range clients {
			require.NoError(s, client.Ping(s.Ctx).Err())
		}

		s.block(clients, 1)
		s.awaitBlocked(1)
		s.Renew(lease)
		s.Unlock(lease)
		waiter.Lease()
	})
}

func TestTimeInTheLocalQueueIsNotChargedToTheNode(t *testing.T) {
	s := newScene(t, 1)
	a := s.process(s.lasting(time.Minute)...)
	lease := s.Lock(a.Mutex("job", quorlock.WithTTL(short)))
	a.Links[0].Delay(150 * time.Millisecond)
	s.burst(a.Locker, 8000)
	s.lives(lease)
}

// It takes all CPUs, so it does not run beside other tests.
func TestAStallOfTheProcessIsNotChargedToTheNode(t *testing.T) {
	const timeout, slice = 500 * time.Millisecond, 2 * time.Millisecond
	s := scene{rig.Story{T: t, Ctx: t.Context()}, rig.Real(t, 1)}
	// No link stands in between, as it would stall with the process.
	a := s.warm(s.lockerOn(s.clients(redis.Options{}), s.lasting(time.Minute, quorlock.WithNodeTimeout(timeout))...))
	lease := s.Lock(a.Mutex("job"))

	var busy sync.WaitGroup
	defer busy.Wait()
	start := make(chan struct{})
	for range 3 * int(timeout/slice) * runtime.GOMAXPROCS(0) {
		busy.Go(func() {
			<-start
			for end := time.Now().Add(slice); time.Now().Before(end); {
				continue
			}
		})
	}
	s.Servers[0].Do("client", "pause", 50) // so that the answer has to be waited for
	close(start)
	s.Unlock(lease)
}

// It counts goroutines, so it does not run beside other tests.
func TestAnIdleLockerKeepsNoConnectionAndNoGoroutine(t *testing.T) {
	rig.NeedGoRedis(t) // the other clients keep a connection and goroutines of their own
	var links rig.Links
	var scenes []scene
	var clients [][]redis.UniversalClient
	for _, nodes := range backends {
		s := scene{rig.Story{T: t, Ctx: t.Context()}, rig.Real(t, nodes)}
		s.Lock(s.process(s.lasting(time.Hour, noRenewal)...).Mutex("job"))
		own := rig.Link(t, s.Addrs()...)
		links, scenes, clients = append(links, own...), append(scenes, s), append(clients, rig.Clients(t, own.Addrs()...))
	}

	before := goleak.IgnoreCurrent()
	var lockers []*quorlock.Locker
	for i, s := range scenes {
		var waiters []*rig.Waiter
		for range 10 {
			locker := s.lockerOn(clients[i], s.lasting(time.Hour)...)
			lockers, waiters = append(lockers, locker), append(waiters, s.Wait(locker, "job"))
		}
		rig.Eventually(t, "the subscriptions", func() bool { return s.Servers[0].Subscriptions() == len(waiters) })
		for _, waiter := range waiters {
			require.ErrorIs(t, waiter.GiveUp(), quorlock.ErrLocked)
		}
	}
	rig.Eventually(t, "the connections to close", func() bool { return links.Sum((*proxy.Proxy).Connections) == 0 })
	goleak.VerifyNone(t, before)
	assert.True(t, scenes[0].grants(lockers[0]))
}

// The slot is announced as free, but is still taken when the attempt arrives.
func TestASemaphoresWaiterWhoseAttemptCrossesAReleaseIsNotOvertaken(t *testing.T) {
	rig.NeedGoRedis(t)
	s := newScene(t, 1)
	a := s.process()
	lease := s.Lock(a.Semaphore("api", 1))
	var crosses atomic.Bool
	clients := s.clients(redis.Options{})
	clients[0].AddHook(rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		words := batch.Words()
		attempt := slices.Contains(words, "set") || slices.Contains(words, protocol.StepLock)
		if attempt && slices.Contains(words, "api#0") && crosses.Swap(false) {
			s.Admins[0].Set(s.Ctx, "api#0", "still taken", 0)
			defer s.Admins[0].Del(s.Ctx, "api#0")
		}
		return send(batch)
	}))
	order := s.succession()
	first := order.lock(s.lockerOn(clients).Semaphore("api", 1))
	s.awaitCopies("api#gate", 1)
	second := order.lock(s.process().Semaphore("api", 1))
	s.awaitWaiter(a.Locker, "api#gate")

	crosses.Store(true)
	s.Unlock(lease)
	s.Unlock(order.await(first, nil))
	order.await(second, nil)
}
