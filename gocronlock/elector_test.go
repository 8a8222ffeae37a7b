//go:build unix

package gocronlock_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/gocronlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/locktest"
)

func TestIntervalJobRunsOnOneReplicaUntilItCloses(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 3)
	var runs record[int]
	var leave [3]func()
	for i := range leave {
		// Within the test's patience, only a release can end this lease.
		elector := gocronlock.NewElector(fleet.Process().Mutex("scheduler", quorlock.WithTTL(time.Hour)))
		stop := schedule(t, gocron.DurationJob(50*time.Millisecond), func() { runs.add(i) }, gocron.WithDistributedElector(elector))
		leave[i] = func() {
			stop()
			require.NoError(t, elector.Close())
		}
	}
	for range leave {
		before := len(runs.all())
		rig.Eventually(t, "five runs", func() bool { return len(runs.all()) >= before+5 })
		leave[runs.all()[before+4]]()
	}
	assert.ElementsMatch(t, []int{0, 1, 2}, slices.Compact(runs.all()))
}

func TestJobsThatAreDueTogetherAllRunOnTheNewLeader(t *testing.T) {
	t.Parallel()
	elector := gocronlock.NewElector(locktest.New(t).Mutex("scheduler"))
	var jobs sync.WaitGroup
	for range 20 {
		jobs.Go(func() { assert.NoError(t, elector.IsLeader(t.Context())) })
	}
	jobs.Wait()
	require.NoError(t, elector.Close())
	require.NoError(t, elector.Close())
	assert.ErrorIs(t, elector.IsLeader(t.Context()), quorlock.ErrClosed)
}

func TestLeaderThatLostItsLeaseFollowsAndCanLeadAgain(t *testing.T) {
	t.Parallel()
	cluster := locktest.NewCluster(t, 1)
	var electors [2]*gocronlock.Elector
	for i := range electors {
		locker, err := cluster.Locker(quorlock.WithTTL(2 * time.Second))
		require.NoError(t, err)
		electors[i] = gocronlock.NewElector(locker.Mutex("scheduler"))
	}
	require.NoError(t, electors[0].IsLeader(t.Context()))
	require.ErrorIs(t, electors[1].IsLeader(t.Context()), quorlock.ErrLocked)

	require.NoError(t, cluster.Lose("scheduler"))
	require.NoError(t, electors[1].IsLeader(t.Context()))
	rig.Eventually(t, "the old leader to notice", func() bool { return electors[0].IsLeader(t.Context()) != nil })
	require.NoError(t, electors[1].Close())
	require.NoError(t, electors[0].IsLeader(t.Context()))
}
