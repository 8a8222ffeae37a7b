//go:build unix

package single_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// The old master takes writes again once its replica's grace is over, and a Locker that only reads has seen no sign of that.
func TestAConnectionFromBeforeAFailoverDoesNotLockOnTheOldMaster(t *testing.T) {
	s := rig.NewStory(t)
	old, promoted := replicated(s)
	address := rig.Link(s, old.Addr())[0]
	watcher, direct := connect(s, address.Addr()), connect(s, old.Addr())

	promoted.Run("replicaof no one")
	address.Move(promoted.Addr())
	rig.Eventually(s, "the grace to end", func() bool {
		_, err := watcher.Inspect(s.Ctx, "job")
		require.NoError(s, err)
		_, err = direct.Mutex("other").TryLock(s.Ctx)
		return err == nil
	})

	_, err := watcher.Mutex("job").TryLock(s.Ctx)
	assert.ErrorContains(s, err, "a failover")
}

func TestMaxHoldDoesNotShortenTheWaitAfterAFlush(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	locker := connect(s, server.Addr(), single.WithQuarantine(10*time.Millisecond))
	server.Flush()
	err := s.Fails(locker.Mutex("job", quorlock.WithMaxHold(time.Second)), quorlock.ErrUnavailable)
	assert.Regexp(s, `in quarantine for another (2m|1m5)`, err)
}

func TestASnapshotDoesNotBringASpentTokenBack(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	a, b := connect(s, server.Addr()), connect(s, server.Addr())
	token, err := s.Lock(a.Mutex("job")).Detach()
	require.NoError(s, err)
	server.Snapshot()
	first, err := a.Resume(s.Ctx, "job", token)
	require.NoError(s, err)

	server.Restore()
	_, err = b.Resume(s.Ctx, "job", token, quorlock.WithNodeTimeout(time.Second))
	assert.ErrorContains(s, err, "in quarantine")
	assert.NoError(s, first.Err())
}

func TestAJumpOfTheClockDoesNotEndAQuarantine(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.StartWithClock(s)
	a, b := connect(s, server.Addr()), connect(s, server.Addr())
	server.Flush()
	_ = s.Fails(a.Mutex("job"), quorlock.ErrUnavailable)
	server.SetClock(time.Hour)
	assert.ErrorContains(s, s.Fails(b.Mutex("job"), quorlock.ErrUnavailable), "a jump of its clock")
}
