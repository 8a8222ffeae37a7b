//go:build unix

package scenarios_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestForceUnlockLetsTheHolderStopFirst(t *testing.T) {
	forEach(t, sides, func(t *testing.T, side side) {
		forEach(t, map[string]time.Duration{"short key": short, "long key": time.Hour}, func(t *testing.T, ttl time.Duration) {
			onBothBackends(t, func(s scene) {
				a, b, operator := s.process(), s.process(), s.process()
				lease := s.Lock(side(a.Locker, "job", quorlock.WithTTL(ttl)))
				next := s.succession(lease)
				won := next.lock(b.Mutex("job"))
				s.awaitWaiter(operator.Locker, "job")

				require.NoError(s, operator.ForceUnlock(s.Ctx, "job"))
				assert.ErrorIs(s, lease.Err(), quorlock.ErrLost)
				next.await(won, nil)
			})
		})
	})
}

func TestForceUnlockOutwaitsAHolderThatIsCutOff(t *testing.T) {
	forEach(t, map[string]string{"without eviction": "noeviction", "with eviction": "volatile-ttl"}, func(t *testing.T, policy string) {
		onBothBackends(t, func(s scene) {
			a, operator := s.process(), s.process()
			lease := s.Lock(a.Mutex("job"))
			a.Links.Set(proxy.Refusing)
			require.NoError(s, operator.ForceUnlock(s.Ctx, "job"))
			assert.ErrorIs(s, lease.Err(), quorlock.ErrLost)
			s.Lock(operator.Mutex("job", quorlock.WithMaxWait(time.Second)))
		}, cache(policy)...)
	})
}

// revoke starts a ForceUnlock, and returns once every node has changed the key. The channel closes when it has ended.
func (s scene) revoke(operator *quorlock.Locker, name string) <-chan struct{} {
	s.awaitCopies(name, len(s.Servers))
	var before []string
	for _, admin := range s.Admins {
		before = append(before, admin.Dump(s.Ctx, name).Val())
	}
	ctx, cancel := context.WithCancel(s.Ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := operator.ForceUnlock(ctx, name); ctx.Err() == nil {
			assert.NoError(s, err)
		}
	}()
	s.Cleanup(func() {
		cancel()
		<-done
	})
	for i, admin := range s.Admins {
		rig.Eventually(s, "the key to change", func() bool { return admin.Dump(s.Ctx, name).Val() != before[i] })
	}
	return done
}

func TestEvictionDoesNotCutARevocationShort(t *testing.T) {
	onBothBackends(t, func(s scene) {
		slow := s.lasting(time.Minute)
		a, b := s.process(slow...), s.process(slow...)
		lease := s.Lock(a.Mutex("job", noRenewal))
		s.revoke(s.process(slow...).Locker, "job")
		s.evict("job")
		s.Refused(b.Mutex("job"))
		assert.ErrorIs(s, lease.Extend(s.Ctx, 0), quorlock.ErrLost)
	}, cache("volatile-ttl")...)
}

func TestOneReadersUnlockDoesNotCutARevocationShort(t *testing.T) {
	onBothBackends(t, func(s scene) {
		slow := s.lasting(time.Minute, noRenewal)
		a, b := s.process(slow...), s.process(slow...)
		first := s.Lock(a.RWMutex("book").RLocker())
		s.Lock(b.RWMutex("book").RLocker())
		s.revoke(s.process(slow...).Locker, "book")
		_ = first.Unlock(s.Ctx)
		s.Refused(a.Mutex("book"))
	})
}

func TestAForcedLockIsNotHandedToTheNextLocalCaller(t *testing.T) {
	forEach(t, map[string]bool{"unlocked during the call": false, "unlocked after it": true}, func(t *testing.T, after bool) {
		onBothBackends(t, func(s scene) {
			a, b := s.process(), s.process()
			lease := s.Lock(b.Mutex("job"))
			holders := s.succession(lease)
			one, other := holders.lock(a.Mutex("job")), holders.lock(a.Mutex("job"))
			s.awaitWaiter(b.Locker, "job")
			s.Unlock(lease)
			winner := holders.await(one, other)

			forced := s.revoke(b.Locker, "job")
			if !after {
				_ = winner.Unlock(s.Ctx)
			}
			<-forced
			if lease, err := b.Mutex("job").TryLock(s.Ctx); err == nil {
				holders.add(lease)
				_ = winner.Unlock(s.Ctx)
				s.lives(lease)
				s.Unlock(lease)
			}
			rig.Eventually(s, "the other caller's turn", func() bool { return len(one)+len(other) == 1 })
		})
	})
}

func TestForceUnlockFreesAKeyThatOnlyMinHoldKeepsAtOnce(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.process(s.lasting(time.Hour)...) // a revocation would outlast the test
		s.Unlock(s.Lock(a.Mutex("nightly", forADay)))
		require.NoError(s, a.ForceUnlock(s.Ctx, "nightly"))
		s.Lock(a.Mutex("nightly"))
	})
}
