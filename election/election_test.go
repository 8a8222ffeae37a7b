//go:build unix

package election_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/election"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/locktest"
)

var errTerm = errors.New("the term failed")

func assertFree(t *testing.T, locker *quorlock.Locker) {
	t.Helper()
	status, err := locker.Inspect(t.Context(), "leader")
	require.NoError(t, err)
	assert.False(t, status.Held)
}

func TestTermThatReturnsEndsLeadAndUnlocks(t *testing.T) {
	t.Parallel()
	locker := locktest.New(t)
	// The last three are what a term gets from other locks. They must not start another term.
	for _, want := range []error{nil, errTerm, quorlock.ErrLost, quorlock.ErrLocked, context.DeadlineExceeded} {
		terms := 0
		err := election.Lead(t.Context(), locker.Mutex("leader"), func(ctx context.Context) error {
			terms++
			require.Equal(t, 1, terms)
			assert.NotNil(t, quorlock.LeaseFrom(ctx, "leader"))
			return want
		})
		assert.Equal(t, want, err)
		assertFree(t, locker)
	}
}

func TestPanicUnlocks(t *testing.T) {
	t.Parallel()
	locker := locktest.New(t)
	assert.Panics(t, func() {
		_ = election.Lead(t.Context(), locker.Mutex("leader"), func(context.Context) error { panic(errTerm) })
	})
	assertFree(t, locker)
}

func TestLossStartsAnotherTermOnlyAfterTheLastHasReturned(t *testing.T) {
	t.Parallel()
	cluster := locktest.NewCluster(t, 1)
	locker, err := cluster.Locker()
	require.NoError(t, err)
	terms := 0
	err = election.Lead(t.Context(), locker.Mutex("leader"), func(ctx context.Context) error {
		if terms++; terms == 3 {
			return nil
		}
		require.NoError(t, cluster.Lose("leader"))
		require.ErrorIs(t, quorlock.LeaseFrom(ctx, "leader").Extend(ctx, 0), quorlock.ErrLost)
		<-ctx.Done()
		assertFree(t, locker)
		return errTerm
	})
	require.NoError(t, err)
	assert.Equal(t, 3, terms)
}

func TestCancelledLeaderKeepsTheLockUntilItsTermReturns(t *testing.T) {
	t.Parallel()
	locker := locktest.New(t)
	for _, result := range []error{nil, errTerm, context.Canceled} {
		ctx, cancel := context.WithCancel(t.Context())
		err := election.Lead(ctx, locker.Mutex("leader"), func(ctx context.Context) error {
			cancel()
			<-ctx.Done()
			_, err := locker.Mutex("leader").TryLock(t.Context())
			assert.ErrorIs(t, err, quorlock.ErrLocked)
			return result
		})
		assert.ErrorIs(t, err, context.Canceled)
		if result != nil {
			assert.ErrorIs(t, err, result)
		}
		assertFree(t, locker)
	}
}

func TestFollowerReturnsWithItsContext(t *testing.T) {
	t.Parallel()
	locker := locktest.New(t)
	_, err := locker.Mutex("leader").Lock(t.Context())
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err = election.Lead(ctx, locker.Mutex("leader"), func(context.Context) error { return errTerm })
	assert.Equal(t, context.DeadlineExceeded, err)
}

func TestClosingTheLockerEndsLeaderAndFollower(t *testing.T) {
	t.Parallel()
	locker := locktest.New(t)
	follower := make(chan error, 1)
	err := election.Lead(t.Context(), locker.Mutex("leader"), func(ctx context.Context) error {
		go func() {
			follower <- election.Lead(t.Context(), locker.Mutex("leader"), func(context.Context) error { return errTerm })
		}()
		require.NoError(t, locker.Close())
		<-ctx.Done()
		return nil
	})
	assert.ErrorIs(t, err, quorlock.ErrClosed)
	assert.ErrorIs(t, <-follower, quorlock.ErrClosed)
}

// counted is a Mutex that counts the calls of Lock that have failed.
type counted struct {
	quorlock.Mutex
	failures atomic.Int32
}

func (m *counted) Lock(ctx context.Context) (*quorlock.Lease, error) {
	lease, err := m.Mutex.Lock(ctx)
	if err != nil {
		m.failures.Add(1)
	}
	return lease, err
}

func TestMaxWaitDoesNotEndTheCampaign(t *testing.T) {
	t.Parallel()
	for _, maxWait := range []time.Duration{0, 20 * time.Millisecond} {
		locker := locktest.New(t)
		lease, err := locker.Mutex("leader").Lock(t.Context())
		require.NoError(t, err)
		m := &counted{Mutex: locker.Mutex("leader", quorlock.WithMaxWait(maxWait))}
		done := make(chan error, 1)
		go func() { done <- election.Lead(t.Context(), m, func(context.Context) error { return errTerm }) }()
		rig.Eventually(t, "two campaigns", func() bool { return m.failures.Load() >= 2 })
		require.NoError(t, lease.Unlock(t.Context()))
		assert.Equal(t, errTerm, <-done)
	}
}

func TestOutageDoesNotEndACampaignWithoutTimeToWait(t *testing.T) {
	t.Parallel()
	cluster := locktest.NewCluster(t, 1)
	locker, err := cluster.Locker(quorlock.WithMaxWait(0))
	require.NoError(t, err)
	cluster.Nodes[0].Stop()
	m := &counted{Mutex: locker.Mutex("leader")}
	done := make(chan error, 1)
	go func() { done <- election.Lead(t.Context(), m, func(context.Context) error { return errTerm }) }()
	rig.Eventually(t, "two campaigns", func() bool { return m.failures.Load() >= 2 })
	cluster.Nodes[0].Heal()
	assert.Equal(t, errTerm, <-done)
}

func TestMutexThatCanNeverBeLockedIsAnError(t *testing.T) {
	t.Parallel()
	term := func(context.Context) error { return errTerm }
	locker := rig.NewLocker(t, rig.Clients(t, rig.Start(t, "--requirepass", "secret").Addr()))
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	assert.ErrorContains(t, election.Lead(ctx, locker.Mutex("leader"), term), "NOAUTH")
	assert.ErrorIs(t, election.Lead(t.Context(), locker.Mutex(""), term), quorlock.ErrInvalid)
	assert.ErrorIs(t, election.Lead(t.Context(), locker.Mutex("leader"), nil), quorlock.ErrInvalid)
	assert.ErrorIs(t, election.Lead(t.Context(), nil, term), quorlock.ErrInvalid)
}
