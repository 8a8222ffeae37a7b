//go:build unix

package scenarios_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// farAhead is the counter of a node whose clock was once wrong.
const farAhead = int64(1) << 52

func TestALockWithItsFenceTakesOneRoundTripOnOneServer(t *testing.T) {
	s := newScene(t, 1)
	a := s.process(s.lasting(time.Hour, quorlock.WithFence(true))...)
	var trips []int
	for range 10 {
		before := a.Links[0].RoundTrips()
		lease := s.Lock(a.Mutex("job"))
		s.Fence(lease)
		trips = append(trips, a.Links[0].RoundTrips()-before)
		s.Unlock(lease)
	}
	slices.Sort(trips)
	assert.Equal(s, 1, trips[len(trips)/2], "the median of %v", trips)
}

func TestFencesRiseThroughALossOfData(t *testing.T) {
	forEach(t, map[string]bool{"drawn with the lock": true, "drawn later": false}, func(t *testing.T, withLock bool) {
		onBothBackends(t, func(s scene) {
			a := s.process(s.lasting(time.Second, quorlock.WithFence(withLock))...)
			var last int64
			draw := func() {
				lease := s.Lock(a.Mutex("job"))
				fence := s.Fence(lease)
				require.Greater(s, fence, last)
				last = fence
				s.Unlock(lease)
			}
			for _, server := range s.Servers {
				server.Snapshot()
			}
			draw()
			for _, forget := range []func(*rig.Server){(*rig.Server).Restore, (*rig.Server).Flush} {
				for _, server := range s.Servers {
					forget(server)
				}
				draw()
			}
		})
	})
}

func TestAFenceDrawnWithTheLockRisesOnAnyMajority(t *testing.T) {
	s := newScene(t, 3)
	s.process()
	s.awaitFounded()
	last := farAhead
	s.Servers[0].Do("set", "__quorlock__:fence", last)
	for _, nodes := range [][]int{{0, 1}, {1, 2}, {0, 2}} {
		lease := s.Lock(reaching(s.newcomer(quorlock.WithFence(true)), nodes...).Mutex("job"))
		fence := s.Fence(lease)
		assert.Greater(s, fence, last)
		last = fence
		s.Unlock(lease)
	}
}

func TestTheSecondStepOfAFenceNeedsTrustedNodesToo(t *testing.T) {
	s := newScene(t, 3)
	cut := s.tap(s.Servers[2])
	cut.cuts = func(command driver.Command) bool {
		return slices.Contains(command, protocol.RaiseArg(farAhead+1))
	}
	a := s.warm(rig.Open(s, []driver.Node{s.tap(s.Servers[0]).Node, s.tap(s.Servers[1]).Node, cut}, s.lasting(time.Hour)...))
	s.awaitFounded()
	s.Servers[0].Do("set", "__quorlock__:fence", farAhead)
	s.Servers[1].Flush()
	lease := s.Lock(a.Mutex("job"))
	s.awaitCopies("job", 3)

	_, err := lease.Fence(s.Ctx)
	assert.ErrorIs(s, err, quorlock.ErrUnavailable)
}

func TestAClientWhoseClockIsAheadDoesNotRaiseTheFence(t *testing.T) {
	story := rig.NewStory(t)
	server := rig.StartWithClock(t)
	server.SetClock(-time.Hour)
	s := scene{story, rig.FleetOf(t, server)}
	fence := s.Fence(s.Lock(s.process().Mutex("job", quorlock.WithFence(true))))
	assert.WithinDuration(s, time.Now().Add(-time.Hour), time.UnixMicro(fence), time.Minute)
}
