//go:build unix

package single_test

import (
	"crypto/rand"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// A master that has had a replica takes a new master_replid2 from its snapshot, as it would from a promotion.
func TestARestartThatLooksLikeAPromotionWaitsForTheWholeTTL(t *testing.T) {
	s := rig.NewStory(t)
	master, _ := replicated(s)
	opts := []quorlock.Option{single.WithReplicaAcks(0), quorlock.WithWatchdog(false)}
	a := connect(s, master.Addr(), opts...)
	master.Snapshot()
	s.Lock(a.Mutex("job"))
	master.Restore()

	err := s.Fails(newLocker(s, rig.Clients(s, master.Addr())[0], opts...).Mutex("job"), quorlock.ErrUnavailable)
	assert.Regexp(s, `in quarantine for another (2m|1m5)`, err)
}

func TestAPromotionOfANewReplicaDoesNotWaitForTheWholeTTL(t *testing.T) {
	s := rig.NewStory(t)
	master := rig.Start(s)
	locker := connect(s, master.Addr())
	promoted := master.Replica()
	warm(s, locker)
	promoted.Run("replicaof no one")

	err := s.Fails(newLocker(s, rig.Clients(s, promoted.Addr())[0]).Mutex("job"), quorlock.ErrUnavailable)
	assert.Regexp(s, `a failover, in quarantine for another [\d.]+s `, err)
}

func TestATokenThatIsRefusedInAQuarantineResumesAfterIt(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	locker := connect(s, server.Addr(), single.WithQuarantine(2*time.Second))
	token, err := s.Lock(locker.Mutex("job")).Detach()
	require.NoError(s, err)
	server.Run("del __quorlock__:marker")

	brief := []quorlock.Option{quorlock.WithTTL(2 * time.Second), quorlock.WithNodeTimeout(500 * time.Millisecond)}
	_, err = locker.Resume(s.Ctx, "job", token, brief...)
	require.ErrorContains(s, err, "in quarantine")
	rig.Eventually(s, "the quarantine to end", func() bool {
		_, err = locker.Resume(s.Ctx, "job", token, brief...)
		return !errors.Is(err, quorlock.ErrUnavailable)
	})
	assert.NoError(s, err)
}

func TestALeaseOutlivesARestartThatLoadsForLongerThanTheQuarantine(t *testing.T) {
	s := rig.NewStory(t)
	const answerEvery = "loading-process-events-interval-bytes"
	if len(rig.Start(s).Admin().ConfigGet(s.Ctx, answerEvery).Val()) == 0 {
		t.Skip("this server has no setting", answerEvery)
	}
	server := rig.Start(s, "--key-load-delay", "100000", "--"+answerEvery, "1024")
	for i := range 35 {
		value := make([]byte, 1024) // which must not compress, as the server answers after each kilobyte
		rand.Read(value)
		server.Do("set", strconv.Itoa(i), value)
	}
	locker := connect(s, server.Addr(), single.WithQuarantine(time.Second))
	server.Snapshot()
	lease := s.Lock(locker.Mutex("job"))
	server.Restore()

	rig.Eventually(s, "the key to be set again", func() bool { return has(s, server, "job") || lease.Err() != nil })
	assert.NoError(s, lease.Err())
}

func TestAMasterThatWasFirstUsedWithoutSlotsIsGuardedOnceItHasSome(t *testing.T) {
	s := startCluster(t, 2, false)
	a, b := s.locker(), s.locker()
	name := s.NameOn(0, "job")
	added := s.AddMaster()
	migration := s.Migrate(s.Slot(name), s.Masters[0], added)
	s.Unlock(s.Lock(b.Mutex(name)))
	migration.Finish()
	rig.Eventually(s, "a marker on the new master", func() bool {
		s.Unlock(s.Lock(b.Mutex(name)))
		return len(keys(s.Story, added)) > 0
	})

	s.Lock(a.Mutex(name))
	added.Flush()
	assert.ErrorContains(s, s.Fails(b.Mutex(name), quorlock.ErrUnavailable), "in quarantine")
}

// The server evicts every key with a TTL at once, which must not look like keys going to different servers.
func TestAFullServerDoesNotPassForAProxyThatShards(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s, "--maxmemory-policy", "volatile-ttl")
	server.Run("config set maxmemory 1")
	locker := newLocker(s, rig.Clients(s, server.Addr())[0])
	assert.ErrorContains(s, s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable), "memory")
	server.Run("config set maxmemory 0")

	s.Lock(locker.Mutex("job"))
	var names []string
	for status, err := range locker.List(s.Ctx, "") {
		require.NoError(s, err)
		names = append(names, status.Name)
	}
	assert.Equal(s, []string{"job"}, names)
}
