//go:build unix

package quorlock_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// here returns its caller's file:line.
func here() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprint(file, ":", line)
}

// inTurn locks the mutexes one after another on a new goroutine, with no lease's context. All goroutines have their
// first before any goes on.
func inTurn(e *env, sequences ...[]quorlock.Mutex) {
	var first sync.WaitGroup
	first.Add(len(sequences))
	for _, mutexes := range sequences {
		go func() {
			_, _ = mutexes[0].Lock(e.ctx)
			first.Done()
			first.Wait()
			for _, m := range mutexes[1:] {
				_, _ = m.Lock(e.ctx)
			}
		}()
	}
	first.Wait()
}

func TestASnapshotTellsWhyACallIsStuck(t *testing.T) {
	const forgotten, itself, order = "Unlock forgotten?", "waits for itself", "lock in one order"
	type mutexes = []quorlock.Mutex
	for name, c := range map[string]struct {
		build      func(e *env, a *rig.Process)
		holds      [][]string // of each blocked call, besides the one that all cases have
		deadlocked int
		says       string
	}{
		"a healthy wait": {build: func(e *env, a *rig.Process) { e.lock(a.Mutex("a")) }},
		"a forgotten Unlock": {says: forgotten, build: func(e *env, a *rig.Process) {
			request, finish := context.WithCancel(e.ctx)
			defer finish()
			e.lockIn(request, a.Mutex("a"))
		}},
		"a self-deadlock": {says: itself, holds: [][]string{{"a"}}, deadlocked: 1, build: func(e *env, a *rig.Process) {
			inTurn(e, mutexes{a.Mutex("a"), a.Mutex("a")})
		}},
		"a lock-order deadlock": {says: order, holds: [][]string{{"a"}, {"b"}}, deadlocked: 2, build: func(e *env, a *rig.Process) {
			inTurn(e, mutexes{a.Mutex("a"), a.Mutex("b")}, mutexes{a.Mutex("b"), a.Mutex("a")})
		}},
		"a deadlock with a set": {says: order, holds: [][]string{{"a", "c"}, {"b"}}, deadlocked: 2, build: func(e *env, a *rig.Process) {
			inTurn(e, mutexes{a.Mutex("b"), a.Mutex("a")}, mutexes{a.MultiMutex([]string{"a", "c"}), a.Mutex("b")})
		}},
		"a chain without a cycle": {holds: [][]string{{"a"}}, build: func(e *env, a *rig.Process) {
			e.lock(a.Mutex("b"))
			inTurn(e, mutexes{a.Mutex("a"), a.Mutex("b")})
		}},
		"work that waits for its parent": {holds: [][]string{{"a"}}, build: func(e *env, a *rig.Process) {
			lockLater(context.WithoutCancel(e.lock(a.Mutex("a")).Context(e.ctx)), a.Mutex("a"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := alone(t)
			a := e.process()
			c.build(e, a)
			lockLater(e.ctx, a.Mutex("a"))
			e.awaitBlocked(a, len(c.holds)+1)

			snapshot := a.Snapshot()
			var holds [][]string
			deadlocked := 0
			for _, b := range snapshot.Blocked {
				holds = append(holds, b.Holds)
				if b.Deadlock {
					deadlocked++
				}
			}
			assert.ElementsMatch(t, append(c.holds, nil), holds)
			assert.Equal(t, c.deadlocked, deadlocked)
			for _, diagnosis := range []string{forgotten, itself, order} {
				if diagnosis == c.says {
					assert.Contains(t, snapshot.String(), diagnosis)
				} else {
					assert.NotContains(t, snapshot.String(), diagnosis)
				}
			}
		})
	}
}

func TestASnapshotHasEveryLeaseAndBlockedCallWithItsSite(t *testing.T) {
	e := alone(t)
	a := e.process()
	assert.Zero(t, a.Snapshot())

	ctx, cancel := context.WithCancel(e.ctx)
	var callers sync.WaitGroup
	var snapshot quorlock.Snapshot
	doSite, err := here(), quorlock.Do(e.ctx, a.MultiMutex([]string{"a", "b\x1b"}), func(inner context.Context) error {
		e.lockIn(inner, a.RWMutex("a").RLocker())
		for range 50 {
			callers.Go(func() { _, _ = a.Mutex("a").Lock(ctx) })
		}
		e.awaitBlocked(a, 50)
		snapshot = a.Snapshot()
		cancel()
		callers.Wait()
		return nil
	})
	require.NoError(t, err)
	assert.Zero(t, a.Snapshot())

	require.Len(t, snapshot.Leases, 2)
	outer, nested := snapshot.Leases[0], snapshot.Leases[1]
	assert.Equal(t, quorlock.HeldLease{Name: "a,b\x1b", Age: outer.Age, Site: doSite}, outer)
	assert.Equal(t, quorlock.HeldLease{Name: "a", Shared: true, Nested: true, Age: nested.Age, Site: nested.Site}, nested)
	assert.Greater(t, outer.Age, snapshot.Blocked[0].Age)
	assert.Contains(t, snapshot.Blocked[49].Site, "snapshot_test.go:")
	assert.NotContains(t, snapshot.String(), "\x1b")
}
