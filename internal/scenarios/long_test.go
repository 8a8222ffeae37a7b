//go:build unix

package scenarios_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

// These tests are about keys that last longer than the quarantine.

var forADay = quorlock.WithMinHold(24 * time.Hour)

// brief is options under which a node is back soon after a restart.
func (s scene) brief() []quorlock.Option {
	return s.lasting(time.Second, quorlock.WithNodeTimeout(briefTimeout))
}

const briefTimeout = 500 * time.Millisecond

// copied reports whether node i has been given all of the others' long keys.
func (s scene) copied(i int) bool { return s.marker(i).Copy == protocol.Copied }

// awaitRecovery keeps Redis in use until the next node may be restarted after node i.
func (s scene) awaitRecovery(i int) {
	s.Helper()
	traffic := s.newcomer(s.brief()...)
	s.poll("the node to recover", func() bool { return s.grants(traffic.Locker) && s.copied(i) })
	time.Sleep(briefTimeout) // the time for which a copied node still counts as blank
}

func TestProcessesMayUseAnyTTLsOnAQuorum(t *testing.T) {
	forEach(t, map[string]bool{"renewed": true, "not renewed": false}, func(t *testing.T, renewed bool) {
		forEach(t, sides, func(t *testing.T, side side) {
			s := newScene(t, 3)
			a, b := s.process(s.brief()...), s.process(s.brief()...)
			reaching(a, 0, 1)
			lease := s.Lock(side(a.Locker, "job", quorlock.WithTTL(time.Minute), quorlock.WithWatchdog(renewed)))
			s.Servers[0].Restart()

			s.poll("the node to recover", func() bool {
				s.neverBeside(b.Locker, held{"job": lease})
				return s.copied(0)
			})
			s.Refused(b.Mutex("job"))
			s.Refused(reaching(s.newcomer(s.brief()...), 0, 2).Mutex("job"))
			s.Unlock(lease)
			s.Lock(b.Mutex("job"))
		})
	})
}

func TestLongKeysOutliveARollingRestartAndBlockNoOtherName(t *testing.T) {
	s := newScene(t, 3)
	a := s.process(s.brief()...)
	hour := quorlock.WithTTL(time.Hour)
	s.Unlock(s.Lock(a.Mutex("nightly", forADay)))
	token, err := s.Lock(a.Mutex("detached", hour)).Detach()
	require.NoError(s, err)
	extended := s.Lock(a.Mutex("extended", noRenewal))
	require.NoError(s, extended.Extend(s.Ctx, time.Hour))
	s.Lock(a.RWMutex("read", hour, noRenewal).RLocker())
	s.Unlock(s.Lock(a.Mutex("released", hour)))

	for i, server := range s.Servers {
		server.Restart()
		s.awaitRecovery(i)
	}

	b := s.newcomer(s.brief()...)
	s.Refused(b.Mutex("nightly", forADay))
	for _, name := range []string{"nightly", "detached", "extended", "read"} {
		s.Refused(b.Mutex(name))
	}
	for _, name := range []string{"new", "released"} {
		_, err = b.Mutex(name, forADay).TryLock(s.Ctx)
		require.NoError(s, err)
	}
	s.Unlock(extended)
	resumed, err := b.Resume(s.Ctx, "detached", token)
	require.NoError(s, err)
	s.Unlock(resumed)
	s.Lock(b.MultiMutex([]string{"detached", "extended"}))
}

func TestAQuorumWithOneNodeDeadAndOneRestartedLocksAgain(t *testing.T) {
	s := newScene(t, 3)
	a := s.process(s.brief()...)
	lease := s.Lock(a.Mutex("nightly", forADay))
	s.awaitCopies("nightly", 3)
	s.Unlock(lease)
	s.Down(1)
	s.Servers[0].Restart()
	s.Lock(a.Mutex("job"))
	s.Refused(a.Mutex("nightly"))
	_ = s.Fails(a.Mutex("new", forADay), quorlock.ErrUnavailable) // the dead node may know of a long lease on it
}

func TestAWaiterThatIsCutOffDoesNotTakeTheLockForItsMinHold(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a, b := s.process(), s.process()
		lease := s.Lock(a.Mutex("job"))
		s.awaitCopies("job", len(s.Servers))
		s.succession().lock(b.Mutex("job", quorlock.WithMinHold(time.Hour)))
		s.awaitWaiter(a.Locker, "job")
		b.Links.Set(proxy.Blackhole)
		s.Unlock(lease)
		s.Lock(a.Mutex("job", quorlock.WithMaxWait(4*short)))
	})
}

func TestAWaiterForALongKeyGetsAllOfIt(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a, b := s.process(), s.process(quorlock.WithTTL(time.Hour), noRenewal)
		lease := s.Lock(a.Mutex("job"))
		waiter := s.Wait(b.Locker, "job")
		waiter.StopPolling(s.Servers...)
		s.Unlock(lease)
		require.Greater(s, time.Until(waiter.Lease().Until()), 50*time.Minute)

		long := 0
		for _, admin := range s.Admins {
			if admin.PTTL(s.Ctx, "job").Val() > 50*time.Minute {
				long++
			}
		}
		assert.Greater(s, long, len(s.Admins)/2)
	})
}

func TestAReleaseLeavesNoRecord(t *testing.T) {
	forEach(t, map[string]string{"without eviction": "noeviction", "with eviction": "volatile-lru"}, func(t *testing.T, policy string) {
		onBothBackends(t, func(s scene) {
			a, b := s.process(), s.process()
			for _, ttl := range []time.Duration{short, time.Hour} {
				for _, side := range sides {
					s.Unlock(s.Lock(side(a.Locker, freshName(), quorlock.WithTTL(ttl))))
				}
			}
			s.HandOver(a.Locker, b.Locker, "job", s.Servers...)
			s.awaitCopies(recordsKey, 0)
		}, "--maxmemory", "64mb", "--maxmemory-policy", policy)
	})
}
