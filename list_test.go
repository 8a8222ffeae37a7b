//go:build unix

package quorlock_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e *env) list(p *rig.Process, prefix string) (names []string) {
	e.Helper()
	for status, err := range p.List(e.ctx, prefix) {
		require.NoError(e, err)
		assert.True(e, status.Held)
		names = append(names, status.Name)
	}
	return names
}

func (e *env) jobStatus(p *rig.Process) quorlock.Status {
	e.Helper()
	status, err := p.Inspect(e.ctx, "job")
	require.NoError(e, err)
	return status
}

func (e contract) ListTakesItsPrefixAsText() {
	a := e.process()
	names := []string{"a*", "a*b", "ab", "a?", "a[b]", `a\`, "{tag}x", "\x00\xff\n", "__quorlock__:marker", "__quorlock__:queue:ab"}
	for _, name := range names {
		e.lock(a.Mutex(name))
	}
	assert.ElementsMatch(e, names, e.list(a, ""))
	for prefix, want := range map[string][]string{
		"a*": {"a*", "a*b"}, "a?": {"a?"}, "a[": {"a[b]"}, `a\`: {`a\`}, "*": nil, "{": {"{tag}x"}, "\x00": {"\x00\xff\n"},
		"__": names[8:], "__quorlock__:q": names[9:],
	} {
		assert.ElementsMatch(e, want, e.list(a, prefix), "%q", prefix)
	}
}

func (e contract) ListHasOurLocksOnceEachAndNothingElse() {
	a, b := e.process(quorlock.WithHolder("pod-a")), e.process()
	for _, admin := range e.Admins {
		require.NoError(e, admin.Set(e.ctx, e.prefix+"their lock", "0123456789abcdef", time.Minute).Err())
		require.NoError(e, admin.HSet(e.ctx, e.prefix+"a hash", "field", 1).Err())
		require.NoError(e, admin.ZAdd(e.ctx, e.prefix+"a ranking", redis.Z{Member: "player"}).Err())
	}
	want := []string{"read", "kept"}
	for i := range 20 { // on every master of a cluster
		want = append(want, e.lock(a.Mutex("job:"+strconv.Itoa(i))).Name())
	}
	e.lock(a.RWMutex("read").RLocker())
	e.unlock(e.lock(a.Mutex("kept", quorlock.WithMinHold(time.Minute))))
	e.unlock(e.lock(a.Mutex("released")))
	e.lock(e.process(quorlock.WithPrefix("other:" + e.prefix)).Mutex("not ours"))
	lockLater(e.ctx, b.Mutex("job:0"))
	e.awaitWaiters(a, "job:0", 1)
	if e.prefix == "" {
		want = append(want, "other:not ours")
	}
	assert.ElementsMatch(e, want, e.list(b, ""))

	for status, err := range b.List(e.ctx, "job:0") {
		require.NoError(e, err)
		assert.Equal(e, "pod-a", status.Holder)
		assert.Equal(e, 1, status.Waiters)
	}
	for range b.List(e.ctx, "") {
		break // yielding after this would panic
	}
}

func TestListSkipsAKeyThatOnlyAMinorityHas(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Embedded(t, 3))
	a := e.process(longTTL, fixed)
	e.lockEverywhere(a.Mutex("on two"))
	e.lockEverywhere(a.Mutex("on one"))
	e.Admins[0].Del(e.ctx, "on two")
	e.Admins[1].Del(e.ctx, "on one")
	e.Admins[2].Del(e.ctx, "on one")
	assert.Equal(t, []string{"on two"}, e.list(a, ""))
}

func TestListSaysSoWhereItMayNotScan(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.Real(t, 1))
	a := e.process()
	e.lock(a.Mutex("job"))
	e.Servers[0].Do("acl", "setuser", "default", "-scan")
	var failures []error
	for _, err := range a.List(e.ctx, "") {
		failures = append(failures, err)
	}
	require.Len(t, failures, 1)
	e.isOnly(failures[0], quorlock.ErrUnavailable)
	assert.ErrorContains(t, failures[0], "SCAN")
}

func (e contract) AStatusTellsAcquisitionsApartAndShowsWhatMinHoldKeeps() {
	a := e.process()
	blocker := e.lockEverywhere(a.Mutex("job"))
	first := e.jobStatus(a)
	require.NoError(e, blocker.Extend(e.ctx, 0))
	assert.Equal(e, first.ID, e.jobStatus(a).ID)
	assert.NotContains(e, e.Admins[0].Get(e.ctx, e.prefix+"job").Val(), first.ID)

	waiter := lockLater(e.ctx, e.process().Mutex("job", quorlock.WithMinHold(5*time.Second)))
	e.awaitWaiters(a, "job", 1)
	time.Sleep(ttl)
	released := time.Now()
	e.unlock(blocker)
	lease := e.acquired(waiter)
	var second quorlock.Status
	e.eventually("a majority", func() bool { second = e.jobStatus(a); return second.ID != "" })
	assert.NotEqual(e, first.ID, second.ID)
	assert.WithinRange(e, second.Since, released.Add(-ttl*3/4), time.Now(), "not since it began to wait")
	assert.False(e, second.Kept)

	e.unlock(lease)
	e.eventually("the kept key", func() bool { status := e.jobStatus(a); return status.Held && status.Kept })
}

func (e contract) QueueShowsWhoWaitsInOrderAndHowManyCallers() {
	a, b, c := e.process(), e.process(quorlock.WithHolder("b")), e.process(quorlock.WithHolder("c"))
	waiters, err := a.Queue(e.ctx, "job")
	require.NoError(e, err)
	assert.Empty(e, waiters)

	e.lockEverywhere(a.Mutex("job"))
	began := time.Now()
	for range 50 {
		lockLater(e.ctx, b.Mutex("job"))
	}
	e.awaitWaiters(a, "job", 1)
	lockLater(e.ctx, c.RWMutex("job").RLocker())
	e.eventually("both, with their callers", func() bool {
		waiters, err = a.Queue(e.ctx, "job")
		return err == nil && len(waiters) == 2 && waiters[0].Callers == 50
	})
	assert.Equal(e, []quorlock.Waiter{
		{Holder: "b", Since: waiters[0].Since, Callers: 50}, {Holder: "c", Since: waiters[1].Since, Shared: true, Callers: 1},
	}, waiters)
	assert.WithinRange(e, waiters[0].Since, began.Add(-time.Millisecond), waiters[1].Since)
}
