//go:build unix

package torture

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// watchMarkers notes which nodes are founded or copied. All must be running.
func (x *torture) watchMarkers() {
	for _, s := range x.masters {
		// "1 <id> <born> <founded> <run_id> <lost> <copied> ..."
		marker := strings.Split(s.Admin().Get(x.t.Context(), "__quorlock__:marker").Val(), " ")
		switch {
		case len(marker) < 7, marker[4] != s.Info("run_id"), marker[3] != "1" && marker[6] != "2":
			delete(x.settled, s)
		case x.settled[s].IsZero():
			x.settled[s] = time.Now()
		}
	}
}

// blank is the term of the quorum's guarantee, as of the last watchMarkers. It allows more than a node timeout, as a
// process can be short of CPU.
func (x *torture) blank(s *rig.Server) bool {
	return x.guardedQuorum() && (x.settled[s].IsZero() || time.Since(x.settled[s]) <= ttl)
}

func (x *torture) guardedQuorum() bool { return x.nodes > 1 && x.quarantine > 0 }

func (x *torture) awaitNoneBlank() {
	rig.Eventually(x.t, "every node to be founded or copied", func() bool {
		x.watchMarkers()
		if !slices.ContainsFunc(x.masters, x.blank) {
			return true
		}
		x.touch(x.load.Processes[0])
		time.Sleep(ttl / 10)
		return false
	})
}

// loseData makes a node forget. To stay within the guarantee it only freezes it, if a majority would be blank.
func (x *torture) loseData(i int) (heal func()) {
	s, kind, blank := x.masters[i], x.rand.IntN(3), 0
	for _, other := range x.masters {
		if other == s || x.blank(other) {
			blank++
		}
	}
	if x.guardedQuorum() && blank >= quorum.Majority(x.nodes) {
		return x.freeze(i)
	}
	x.losses++
	delete(x.settled, s)
	switch kind {
	case 0:
		x.faults["flushes"]++
		s.Flush()
		return nothing
	case 1:
		x.faults["empty restarts"]++
		s.Kill()
		x.saved[s] = false
		return s.Restart
	}
	if !x.saved[s] {
		x.snapshot(i)
	}
	x.faults["restarts from a snapshot"]++
	s.Kill()
	return s.Restore
}

func (x *torture) snapshot(i int) (heal func()) {
	x.masters[i].Snapshot()
	x.saved[x.masters[i]] = true
	return nothing
}

// rollingLoss makes each node forget in turn, on a healthy network and as soon as no node is blank.
func (x *torture) rollingLoss() {
	for _, links := range x.links {
		links.Each(func(link *proxy.Proxy) { state(proxy.Refusing)(link)() }) // no connection stays half-open
	}
	x.faults["rolling restarts"]++
	for i := range x.masters {
		x.awaitNoneBlank()
		x.loseData(i)()
	}
	x.awaitNoneBlank()
}

// evict fills a node's memory, so that it evicts the locks that it has and those that it gets.
func (x *torture) evict(i int) (heal func()) {
	s, ctx := x.masters[i], x.t.Context()
	before, filler := s.Info("evicted_keys"), strings.Repeat("x", 32<<10)
	var keys []string
	for n := range 250 {
		keys = append(keys, fmt.Sprint("filler", n))
		require.NoError(x.t, s.Admin().Set(ctx, keys[n], filler, 10*time.Second).Err())
	}
	require.NotEqual(x.t, before, s.Info("evicted_keys"))
	x.faults["evictions"]++
	x.losses++
	return func() { require.NoError(x.t, s.Admin().Del(ctx, keys...).Err()) }
}

// jumpClock steps a node's clock past the end of every key.
func (x *torture) jumpClock(i int) (heal func()) {
	s := x.masters[i]
	x.faults["clock jumps"]++
	x.losses++
	x.ahead[s] += time.Minute
	s.SetClock(x.ahead[s])
	return nothing
}
