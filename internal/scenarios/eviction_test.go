//go:build unix

package scenarios_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func cache(policy string) []string {
	return []string{"--maxmemory", "8mb", "--maxmemory-policy", policy}
}

// evict writes cache entries to every server until it has evicted key.
func (s scene) evict(key string) {
	s.Helper()
	entry := strings.Repeat("x", 256<<10)
	for _, server := range s.Servers {
		rig.Eventually(s, "an eviction", func() bool {
			for range 8 {
				server.Admin().Set(s.Ctx, freshName(), entry, 48*time.Hour)
			}
			return server.Do("exists", key) == "0"
		})
	}
}

func TestEvictionTakesNoLock(t *testing.T) {
	forEach(t, map[string]time.Duration{"short key": time.Minute, "long key": time.Hour}, func(t *testing.T, ttl time.Duration) {
		forEach(t, sides, func(t *testing.T, side side) {
			onBothBackends(t, func(s scene) {
				a, b := s.process(s.lasting(time.Minute)...), s.newcomer(s.lasting(time.Minute)...)
				lease := s.Lock(side(a.Locker, "job", quorlock.WithTTL(ttl)))
				s.awaitCopies("job", len(s.Servers))
				for range 2 { // as a new process, and as one that knows the server
					s.evict("job")
					s.Refused(b.Mutex("job"))
				}
				s.evict("job")
				status, err := b.Inspect(s.Ctx, "job")
				require.NoError(s, err)
				assert.True(s, status.Held)

				s.evict("job")
				s.Renew(lease)
				s.Refused(b.Mutex("job"))
				s.evict("job")
				s.Unlock(lease)
				s.Lock(side(b.Locker, "job")) // a placeholder for evicted readers keeps writers out until their last deadline
			}, cache("volatile-lru")...)
		})
	})
}

func TestEvictionTakesNoLockHoweverItWasGranted(t *testing.T) {
	forEach(t, map[string]func(s scene, a, b *quorlock.Locker){
		"to a waiter": func(s scene, a, b *quorlock.Locker) {
			lease := s.Lock(b.Mutex("job"))
			waiter := s.Wait(a, "job")
			waiter.StopPolling(s.Servers...)
			s.Unlock(lease)
			waiter.Lease()
		},
		"by Resume": func(s scene, a, b *quorlock.Locker) {
			token, err := s.Lock(b.Mutex("job")).Detach()
			require.NoError(s, err)
			s.evict("job")
			_, err = a.Resume(s.Ctx, "job", token)
			require.NoError(s, err)
		},
		"with a fence": func(s scene, a, _ *quorlock.Locker) {
			lease := s.Lock(a.Mutex("job"))
			s.evict("job")
			s.Fence(lease)
		},
		"by MinHold": func(s scene, a, _ *quorlock.Locker) { s.Unlock(s.Lock(a.Mutex("job", forADay))) },
		"to a user without INFO": func(s scene, _, _ *quorlock.Locker) {
			s.Lock(s.lockerOn(s.login("~* &* +@all -info"), s.lasting(time.Minute)...).Mutex("job"))
		},
	}, func(t *testing.T, take func(s scene, a, b *quorlock.Locker)) {
		onBothBackends(t, func(s scene) {
			a, b := s.process(s.lasting(time.Minute)...), s.process(s.lasting(time.Minute)...)
			take(s, a.Locker, b.Locker)
			s.evict("job")
			s.Refused(b.Mutex("job"))
		}, cache("volatile-ttl")...)
	})
}

func TestAnEvictedReaderIsNotFreedByAnotherReadersUnlock(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a, b := s.process(s.lasting(time.Minute)...), s.process(s.lasting(time.Minute)...)
		first, second := s.Lock(a.RWMutex("book").RLocker()), s.Lock(b.RWMutex("book").RLocker())
		s.evict("book")
		s.Renew(first)
		s.Unlock(first)
		s.Refused(a.Mutex("book"))
		s.Renew(second)
	}, cache("volatile-ttl")...)
}

func TestALeaseIsProtectedOnceItsServerStartsToEvict(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process()
		lease := s.Lock(a.Mutex("job"))
		s.everywhere("config set maxmemory-policy volatile-ttl")
		s.lives(lease)
		s.evict("job")
		s.Refused(s.newcomer().Mutex("job"))
		s.lives(lease)
	}, cache("noeviction")...)
}

func TestAServerThatMayEvictAnyKeyIsRefusedByName(t *testing.T) {
	onBothBackends(t, func(s scene) {
		err := s.FailsAtOnce(s.newcomer().Mutex("job"))
		for _, word := range []string{"maxmemory-policy", "allkeys-lru", "WithEvictionAllowed"} {
			assert.ErrorContains(s, err, word)
		}
		s.awaitCopies("job", 0)

		allowed := quorlock.WithEvictionAllowed(true)
		s.UseEverything(s.process(allowed).Locker, s.process(allowed).Locker, "job")
	}, cache("allkeys-lru")...)
}

func TestAChangeToEvictingAnyKeyStopsNewLocksButNoLease(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process()
		lease := s.Lock(a.Mutex("job"))
		s.everywhere("config set maxmemory-policy allkeys-lfu")
		s.poll("the Locker to notice", func() bool { return !s.grants(a.Locker) })
		s.lives(lease)
		s.Unlock(lease)
		s.everywhere("config set maxmemory-policy noeviction")
		s.poll("the Locker to notice", func() bool { return s.grants(a.Locker) })
	}, cache("noeviction")...)
}

func TestAPolicyWithoutALimitEvictsNothing(t *testing.T) {
	onBothBackends(t, func(s scene) {
		lease := s.Lock(s.process().Mutex("job"))
		s.awaitCopies("job", len(s.Servers))
		assert.Zero(s, s.Copies(recordsKey))
		s.Delete("job")
		assert.ErrorIs(s, lease.Extend(s.Ctx, 0), quorlock.ErrLost)
	}, "--maxmemory-policy", "allkeys-lru")
}

func TestDeletingALongKeyFreesItWhereNothingIsEvicted(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process()
		s.Unlock(s.Lock(a.Mutex("nightly", forADay)))
		rig.Eventually(s, "the key to stay deleted", func() bool {
			s.Delete("nightly")
			_, err := a.Mutex("nightly").TryLock(s.Ctx)
			return err == nil
		})
	})
}

func TestAFullServerKeepsItsLeasesAndSaysWhyItGrantsNoMore(t *testing.T) {
	forEach(t, map[string]string{"without eviction": "noeviction", "with nothing left to evict": "volatile-lru"}, func(t *testing.T, policy string) {
		onBothBackends(t, func(s scene) {
			a := s.process()
			leases := []*quorlock.Lease{s.Lock(a.Mutex("short")), s.Lock(a.Mutex("long", quorlock.WithTTL(time.Hour)))}
			s.everywhere("config set maxmemory 1")
			for _, locker := range []*quorlock.Locker{a.Locker, s.newcomer().Locker} {
				assert.Regexp(s, "OOM|out of memory", s.Fails(locker.Mutex("new"), quorlock.ErrUnavailable).Error())
			}
			for _, lease := range leases {
				s.Renew(lease)
				s.Unlock(lease)
			}
			s.awaitCopies(recordsKey, 0)
		}, cache(policy)...)
	})
}

func TestALeaseLivesThroughTheRestartOfAFullServer(t *testing.T) {
	s := newScene(t, 1)
	a := s.process(s.lasting(time.Minute)...)
	s.Servers[0].Snapshot()
	lease := s.Lock(a.Mutex("job"))
	s.Servers[0].Restore()
	s.everywhere("config set maxmemory 1")
	s.Renew(lease)
	assert.Equal(s, 1, s.Copies("job"))
}
