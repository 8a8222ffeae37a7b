//go:build unix

package quorlock_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// Calls that cross each other, on one node.

func alone(t *testing.T) *env {
	t.Parallel()
	return newEnv(t, rig.Embedded(t, 1))
}

// settle gives goroutines time to reach a wait that cannot be observed. Too short a time only weakens a test.
func settle() { time.Sleep(50 * time.Millisecond) }

// slowToEnd makes the end of ctx take a while, which widens the races around it.
func slowToEnd(e *env, ctx context.Context) {
	for range 2000 {
		_, cancel := context.WithCancel(ctx)
		e.Cleanup(cancel)
	}
}

func (e *env) intercepted(f rig.Intercept, opts ...quorlock.Option) *quorlock.Locker {
	clients := rig.Clients(e.T, e.Addrs()...)
	clients[0].AddHook(f)
	return rig.Open(e.T, rig.Nodes(e.T, "go-redis", clients), opts...)
}

func TestARenewalDuringCloseIsNoLoss(t *testing.T) {
	e := alone(t)
	a := e.process(longTTL)
	var leases []*quorlock.Lease
	var renewers sync.WaitGroup
	for i := range 30 {
		lease := e.lock(a.Mutex(strconv.Itoa(i)))
		slowToEnd(e, lease.Context(e.ctx))
		leases = append(leases, lease)
	}
	for _, lease := range leases[26:] {
		renewers.Go(func() {
			for lease.Err() == nil {
				_ = lease.Extend(e.ctx, 0)
			}
		})
	}
	settle()
	require.NoError(t, a.Close())
	renewers.Wait()
	for _, lease := range leases {
		e.isOnly(lease.Err(), quorlock.ErrClosed)
	}
}

func TestCloseLeavesNoWorkerOnAFrozenServer(t *testing.T) { // not parallel: it reads every goroutine
	e := newEnv(t, rig.Embedded(t, 1))
	a := e.process(longTTL, quorlock.WithNodeTimeout(2*time.Second))
	a.Links.Set(proxy.Stalled)
	lockLater(e.ctx, a.Mutex("job"))
	settle()
	require.NoError(t, a.Close())
	closed, stacks := time.Now(), make([]byte, 8<<20)
	e.eventually("the workers to end", func() bool {
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "(*link).work")
	})
	assert.Less(t, time.Since(closed), 1500*time.Millisecond, "not a second node timeout")
}

func TestANestedDoSeesALossThatEndedItsContext(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	for range 40 {
		outer := e.lock(m)
		ctx := outer.Context(e.ctx)
		slowToEnd(e, ctx)
		e.isOnly(quorlock.Do(ctx, m, func(ctx context.Context) error {
			e.Delete("job")
			go func() { _ = outer.Extend(e.ctx, 0) }()
			<-ctx.Done()
			return nil
		}), quorlock.ErrLost)
	}
}

func TestCancelledSiblingsHoldUpNoOthers(t *testing.T) {
	e := alone(t)
	m := e.process().Mutex("job")
	ctx := quorlock.Share(e.lock(m).Context(e.ctx))
	var s rig.Section
	var callers sync.WaitGroup
	for i := range 400 {
		callers.Go(func() {
			if i%2 == 0 {
				assert.NoError(t, quorlock.Do(ctx, m, func(context.Context) error { s.Pass(t); return nil }))
				return
			}
			brief, cancel := context.WithTimeout(ctx, time.Duration(i)*300*time.Microsecond)
			defer cancel()
			_ = quorlock.Do(brief, m, func(context.Context) error { s.Pass(t); return nil })
		})
	}
	callers.Wait()
}

func TestAWaitingNestedWriterBlocksNoNestedReader(t *testing.T) {
	e := alone(t)
	rw := e.process().RWMutex("doc")
	ctx := quorlock.Share(e.lock(rw).Context(e.ctx))
	child := e.lockIn(ctx, rw)
	first := lockLater(ctx, rw.RLocker())
	settle()
	go func() { _ = quorlock.Do(ctx, rw, context.Context.Err) }()
	settle()
	second := lockLater(ctx, rw.RLocker())
	settle()
	e.unlock(child)
	e.acquired(first)
	e.acquired(second)
}

func TestAMembersFenceSurvivesTheUnlockOfItsSet(t *testing.T) {
	e := alone(t)
	var set *quorlock.Lease
	var unlock sync.Once
	a := e.intercepted(func(batch rig.Batch, send func(rig.Batch) error) error {
		if slices.Contains(batch.Words(), "fence") {
			unlock.Do(func() { go func() { _ = set.Unlock(e.ctx) }(); <-set.Done(); settle() })
		}
		return send(batch)
	})
	set = e.lock(a.MultiMutex([]string{"a", "b"}))
	e.fence(e.lockIn(set.Context(e.ctx), a.Mutex("a")))
}

func TestASetWhoseRenewalsFailedIsTakenAgain(t *testing.T) {
	e := alone(t)
	blocker := e.lock(e.process().Mutex("b"))
	a := e.intercepted(func(batch rig.Batch, send func(rig.Batch) error) error {
		if slices.Contains(batch.Words(), "renew") {
			return errors.New("down")
		}
		return send(batch)
	}, quorlock.WithTTL(3*time.Second))
	waiter := lockLater(e.ctx, a.MultiMutex([]string{"a", "b"}))
	time.Sleep(1500 * time.Millisecond)
	released := time.Now()
	e.unlock(blocker)
	assert.Greater(t, e.acquired(waiter).Until().Sub(released), 2500*time.Millisecond)
}

func TestAFenceThatIsOvertakenByUnlockIsNotReturned(t *testing.T) {
	e := alone(t)
	var lease *quorlock.Lease
	var unlocks sync.WaitGroup
	a := e.intercepted(func(batch rig.Batch, send func(rig.Batch) error) error {
		err := send(batch)
		if slices.Contains(batch.Words(), "fence") {
			unlocks.Go(func() { _ = lease.Unlock(e.ctx) })
			<-lease.Done()
		}
		return err
	})
	lease = e.lock(a.Mutex("job"))
	_, err := lease.Fence(e.ctx)
	e.isOnly(err, quorlock.ErrReleased)
	unlocks.Wait()
}

func TestASetsFenceRaisesEveryMembersCounter(t *testing.T) {
	t.Parallel()
	e := newEnv(t, rig.StartCluster(t, 1, false).Fleet(t))
	a := e.process()
	lease := e.lock(a.Mutex("a"))
	e.fence(lease)
	e.unlock(lease)
	master := e.Cluster.Masters[0]
	master.Do("set", master.Admin().Keys(e.ctx, "*fence").Val()[0], int64(1)<<52) // only a's slot is far ahead

	set := e.lock(a.MultiMutex([]string{"a", "b"}))
	first := e.fence(set)
	e.unlock(set)
	assert.Greater(t, e.fence(e.lock(a.Mutex("b"))), first)
}

func TestMinHoldSurvivesAnUnlockInAMigratingSlot(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, 1, false)
	e := newEnv(t, cluster.Fleet(t))
	from, to, a := cluster.Masters[0], cluster.AddMaster(), e.process()
	lease := e.lock(a.Mutex("job", quorlock.WithMinHold(time.Minute)))
	migration := cluster.Migrate(int(from.Admin().ClusterKeySlot(e.ctx, "job").Val()), from, to)
	e.unlock(lease)
	migration.Finish()
	e.refused(a.Mutex("job"))
}
