//go:build unix

package redlock_test

import (
	"context"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
)

func TestANodeOfABareMajorityThatForgetsAdmitsNoSecondHolder(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*rig.Server){
		"restart empty":           (*rig.Server).Restart,
		"restart from a snapshot": (*rig.Server).Restore,
		"flush":                   (*rig.Server).Flush,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := founded(t, 5)
			fleet.Servers[2].Snapshot()
			// A renewal would set the key again, and so do the guard's job.
			held := lock(t, reaching(fleet, []int{0, 1, 2}, longTTL, quorlock.WithWatchdog(false)).Mutex("job"))
			forget(fleet.Servers[2])

			b := reaching(fleet, []int{2, 3, 4}, longTTL)
			var err error
			rig.Eventually(t, "an error that names the node", func() bool {
				err = try(t, b.Mutex("job"))
				require.ErrorIs(t, err, quorlock.ErrUnavailable)
				return regexp.MustCompile(b.Links[2].Addr() + `: recovering .* for another \d`).MatchString(err.Error())
			})
			require.NoError(t, held.Err())

			textbook := reaching(fleet, []int{2, 3, 4}, redlock.WithQuarantine(0))
			lock(t, textbook.Mutex("job"))
			assert.NoError(t, held.Err(), "without the guard, both hold the lock")
		})
	}
}

func TestARecoveredNodeVotesAgainAfterTheQuarantine(t *testing.T) {
	t.Parallel()
	const quarantine = 1500 * time.Millisecond
	fleet := founded(t, 3)
	restarted := time.Now()
	fleet.Servers[0].Restart()
	a := reaching(fleet, []int{0, 1}, quorlock.WithTTL(900*time.Millisecond), redlock.WithQuarantine(quarantine))
	lock(t, a.Mutex("job"))
	assert.Greater(t, time.Since(restarted), quarantine)
	assert.ErrorIs(t, try(t, a.Mutex("long", longTTL)), quorlock.ErrUnavailable, "a longer TTL needs a longer quarantine")
}

func TestAHoldSurvivesARollingRestartOfEveryNode(t *testing.T) {
	t.Parallel()
	const ttl = 1500 * time.Millisecond
	fleet := founded(t, 3)
	terms := []quorlock.Option{quorlock.WithTTL(ttl), redlock.WithQuarantine(ttl)}
	held := lock(t, fleet.Process(terms...).Mutex("job"))
	awaitCopies(t, fleet, 3)
	ctx, stop := context.WithCancel(t.Context())
	var rival sync.WaitGroup
	b := fleet.Process(terms...)
	rival.Go(func() {
		_, err := b.Mutex("job").Lock(ctx)
		assert.ErrorIs(t, err, context.Canceled)
	})
	for _, server := range fleet.Servers {
		server.Restart()
		rig.Eventually(t, "the node to be trusted again", func() bool {
			marker, err := protocol.ParseMarker(server.Admin().Get(ctx, markerKey).Val())
			return err == nil && marker.Copy == protocol.Copied
		})
		awaitCopies(t, fleet, 3)
		require.NoError(t, held.Err())
	}
	stop()
	rival.Wait()
	assert.NoError(t, held.Extend(t.Context(), 0))
}

func TestAHolderClaimsANodeThatItCouldNotReachAtFirst(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a := reaching(fleet, []int{0, 1}, longTTL)
	held := lock(t, a.Mutex("job"))
	a.Links[2].Set(proxy.Open)
	rig.Eventually(t, "the key on the third node", func() bool {
		require.NoError(t, held.Extend(t.Context(), 0))
		return fleet.Copies("job") == 3
	})
	fleet.Servers[0].Kill()
	assert.NoError(t, held.Extend(t.Context(), 0))
}

func TestARunningLockerIsNotFooledWhenEveryNodeRestartsAtOnce(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a, b := fleet.Process(longTTL), fleet.Process(longTTL)
	lock(t, a.Mutex("job", quorlock.WithWatchdog(false)))
	rig.Eventually(t, "B to hear every node", func() bool {
		lease := lock(t, b.Mutex("other"))
		defer func() { _ = lease.Unlock(t.Context()) }()
		time.Sleep(100 * time.Millisecond)
		return fleet.Copies("other") == 3
	})
	for _, server := range fleet.Servers {
		server.Restart()
	}
	lock(t, fleet.Process().Mutex("a newcomer founds the nodes"))
	require.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrUnavailable)
	require.ErrorIs(t, try(t, fleet.Process().Mutex("job")), quorlock.ErrUnavailable, "B has told the others")
}

func TestFirstUseWaitsForTheNodeThatRemembers(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	lock(t, fleet.Process(longTTL).Mutex("job"))
	awaitCopies(t, fleet, 3)
	fleet.Servers[0].Flush()
	fleet.Servers[1].Flush()
	b := fleet.Process(longTTL, quorlock.WithNodeTimeout(10*time.Second))
	b.Links[2].Delay(50 * time.Millisecond)
	assert.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrLocked)
}

func TestManyCallersCanShareAFirstUseWithAMinorityDown(t *testing.T) {
	t.Parallel()
	fleet := rig.Real(t, 5).Down(2)
	var callers sync.WaitGroup
	for i := range 16 {
		p := fleet.Process(longTTL)
		callers.Go(func() {
			assert.NoError(t, quorlock.Do(patient(t), p.Mutex(strconv.Itoa(i%4)), func(context.Context) error { return nil }))
		})
	}
	callers.Wait()
}

func TestRenewalFenceAndResumeNeedTrustedNodes(t *testing.T) {
	t.Parallel()
	fleet := founded(t, 3)
	a := reaching(fleet, []int{0, 1}, longTTL, quorlock.WithNodeTimeout(500*time.Millisecond))
	lease := lock(t, a.Mutex("job"))
	for _, server := range fleet.Servers[:2] {
		server.Do("del", markerKey) // as after a restart from a snapshot that has the key
	}
	b := reaching(fleet, []int{0, 1}, longTTL, quorlock.WithNodeTimeout(500*time.Millisecond))

	require.ErrorIs(t, lease.Extend(t.Context(), 0), quorlock.ErrUnavailable)
	_, err := lease.Fence(t.Context())
	require.ErrorIs(t, err, quorlock.ErrUnavailable)
	token, err := lease.Detach()
	require.NoError(t, err)
	_, err = b.Resume(t.Context(), "job", token) // to B, the nodes look like a new deployment
	require.ErrorIs(t, err, quorlock.ErrUnavailable)
}

func TestTheMarkerIsReadAfterTheWrite(t *testing.T) {
	rig.NeedGoRedis(t)
	t.Parallel()
	fleet := founded(t, 3)
	lock(t, reaching(fleet, []int{0, 1}, longTTL).Mutex("job"))
	b := reaching(fleet, []int{1, 2})
	// Were the marker read first, it would vouch for a SET that only the flush let through.
	b.Clients[1].AddHook(rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error {
		if batch[0].Name() != "set" {
			return send(batch)
		}
		fleet.Admins[1].FlushAll(t.Context())
		return send(batch)
	}))
	assert.ErrorIs(t, try(t, b.Mutex("job")), quorlock.ErrUnavailable)
}
