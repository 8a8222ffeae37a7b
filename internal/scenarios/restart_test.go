//go:build unix

package scenarios_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// forgetting is the ways in which a server loses its keys. Restore needs a snapshot.
var forgetting = map[string]func(*rig.Server){
	"restart empty":           (*rig.Server).Restart,
	"restart from a snapshot": (*rig.Server).Restore,
	"flush":                   (*rig.Server).Flush,
}

func awaitUptime(s scene, server *rig.Server, seconds int) {
	s.poll("the server to age", func() bool {
		uptime, _ := strconv.Atoi(server.Info("uptime_in_seconds"))
		return uptime >= seconds
	})
}

func TestALeaseOnOneServerLivesThroughALossOfDataAndItsWaiterWaits(t *testing.T) {
	forEach(t, forgetting, func(t *testing.T, forget func(*rig.Server)) {
		forEach(t, sides, func(t *testing.T, side side) {
			s := newScene(t, 1)
			a, b := s.process(), s.process()
			s.Servers[0].Snapshot()
			lease := s.Lock(side(a.Locker, "job"))
			waiter := s.Wait(b.Locker, "job")

			forget(s.Servers[0])
			s.keepsOut(b.Locker, held{"job": lease})
			require.NoError(s, lease.Err())
			require.False(s, waiter.Returned())
			s.Unlock(lease)
			waiter.Lease()
		})
	})
}

func TestALeaseOnAClusterLivesThroughAFlush(t *testing.T) {
	story := rig.NewStory(t)
	cluster := rig.StartCluster(t, 2, false)
	s := scene{story, cluster.Fleet(t)}
	open := func() *quorlock.Locker {
		return s.Process(quorlock.WithTTL(short), single.WithQuarantine(short)).Locker
	}
	a, b := open(), open()
	name, other := cluster.NameOn(0, "job"), cluster.NameOn(0, "other")
	lease := s.Lock(a.Mutex(name))
	s.Refused(b.Mutex(name))

	cluster.Masters[0].Flush()
	_ = s.Fails(b.Mutex(name), quorlock.ErrUnavailable)
	_, err := b.Mutex(cluster.NameOn(1, "job")).TryLock(s.Ctx)
	require.NoError(s, err, "the other master has lost nothing")
	s.Lock(b.Mutex(other))
	s.Refused(b.Mutex(name))
	s.Unlock(lease)
}

func TestANewProcessLearnsOfALossThatAnotherHasSeen(t *testing.T) {
	forEach(t, forgetting, func(t *testing.T, forget func(*rig.Server)) {
		onBothBackends(t, func(s scene) {
			slow := s.lasting(time.Hour)
			a, witness := s.process(slow...), s.process(slow...)
			for _, server := range s.Servers {
				server.Snapshot()
			}
			s.Lock(a.Mutex("job"))
			for _, server := range s.Servers {
				forget(server)
			}
			_ = s.Fails(witness.Mutex("job"), quorlock.ErrUnavailable)
			_ = s.Fails(s.newcomer(slow...).Mutex("job"), quorlock.ErrUnavailable)
		})
	})
}

func TestANewProcessSeesARestartFromASnapshot(t *testing.T) {
	onBothBackends(t, func(s scene) {
		slow := s.lasting(time.Hour)
		a := s.process(slow...)
		for _, server := range s.Servers {
			server.Snapshot()
		}
		s.Lock(a.Mutex("job"))
		for _, server := range s.Servers {
			server.Restore()
		}
		_ = s.Fails(s.newcomer(slow...).Mutex("job"), quorlock.ErrUnavailable)
	})
}

func TestAServerThatANewProcessTookForNewIsQuarantinedByOneThatKnowsBetter(t *testing.T) {
	s := newScene(t, 1)
	slow := s.lasting(time.Hour)
	a, witness := s.process(slow...), s.process(slow...)
	s.Lock(a.Mutex("job"))
	s.Servers[0].Flush()
	s.process(slow...)

	_ = s.Fails(witness.Mutex("job"), quorlock.ErrUnavailable)
	_ = s.Fails(s.newcomer(slow...).Mutex("job"), quorlock.ErrUnavailable)
}

func TestLockersThatKnewDifferentMarkersDoNotProlongEachOthersQuarantine(t *testing.T) {
	s := newScene(t, 1)
	brief := s.lasting(time.Second)
	a := s.process(brief...)
	s.Servers[0].Flush()
	b := s.process(brief...)
	s.Servers[0].Flush()
	s.poll("both to lock", func() bool {
		first, second := s.grants(a.Locker), s.grants(b.Locker)
		return first && second
	})
}

func TestANewServerLocksAtOnce(t *testing.T) {
	onBothBackends(t, func(s scene) {
		assert.True(s, s.grants(s.Process().Locker))
		assert.True(s, s.grants(s.Process().Locker, quorlock.WithMinHold(24*time.Hour)))
	})
}

func TestARestartLongAgoDelaysNobody(t *testing.T) {
	forEach(t, map[string]func(*rig.Server){
		"empty":           (*rig.Server).Restart,
		"from a snapshot": (*rig.Server).Restore,
	}, func(t *testing.T, restart func(*rig.Server)) {
		forEach(t, map[string]bool{"an idle process": true, "a new process": false}, func(t *testing.T, idle bool) {
			s := newScene(t, 1)
			brief := s.lasting(time.Second, quorlock.WithNodeTimeout(900*time.Millisecond))
			p := s.process(brief...)
			s.Servers[0].Snapshot()
			restart(s.Servers[0])
			awaitUptime(s, s.Servers[0], 3)
			if !idle {
				p = s.newcomer(brief...)
			}
			_, err := p.Mutex("job").TryLock(s.Ctx)
			assert.NoError(s, err)
		})
	})
}

func TestAFlushIsNotExcusedByALongUptime(t *testing.T) {
	forEach(t, map[string]bool{"in one run": false, "after a restart that B has missed": true}, func(t *testing.T, restart bool) {
		s := newScene(t, 1)
		b := s.process()
		if restart {
			s.Servers[0].Restart()
		}
		awaitUptime(s, s.Servers[0], 5)
		lease := s.Lock(s.newcomer().Mutex("job", noRenewal))
		s.Servers[0].Flush()
		s.keepsOut(b.Locker, held{"job": lease})
	})
}

func TestTheErrorOfAQuarantineSaysHowLongAndWhatToSet(t *testing.T) {
	onBothBackends(t, func(s scene) {
		guarded, unguarded := s.process(s.lasting(time.Hour)...), s.process(s.quarantine(0))
		s.everywhere("flushall")
		err := s.Fails(guarded.Mutex("job"), quorlock.ErrUnavailable)
		assert.ErrorContains(s, err, "WithQuarantine")
		assert.Regexp(s, `59m|1h0m`, err.Error())
		assert.True(s, s.grants(unguarded.Locker))
	})
}

func TestOneServerQuarantinesACallerForItsTTLButNotItsMinHold(t *testing.T) {
	s := newScene(t, 1)
	a := s.process(s.lasting(time.Second)...)
	s.Servers[0].Flush()
	s.Lock(a.Mutex("nightly", quorlock.WithMinHold(24*time.Hour)))
	_ = s.Fails(a.Mutex("job", quorlock.WithTTL(time.Hour)), quorlock.ErrUnavailable)
}

func TestARenewalDoesNotUndoADeletion(t *testing.T) {
	forEach(t, map[string]bool{"in a quarantine": true, "on a trusted server": false}, func(t *testing.T, flush bool) {
		s := newScene(t, 1)
		lease := s.Lock(s.process(s.lasting(time.Hour)...).Mutex("job"))
		if flush {
			s.Servers[0].Flush()
			s.Renew(lease)
		}
		s.Delete("job")
		assert.ErrorIs(s, lease.Extend(s.Ctx, 0), quorlock.ErrLost)
	})
}

func TestARenewalAfterTheQuarantineDoesNotHideThatAnotherHasHeldTheLock(t *testing.T) {
	s := newScene(t, 1)
	brief := s.lasting(time.Second)
	a, b := s.process(brief...), s.process(brief...)
	lease := s.Lock(a.Mutex("job", quorlock.WithTTL(time.Hour), noRenewal))
	s.Servers[0].Flush()
	s.Unlock(s.Lock(b.Mutex("job")))
	assert.ErrorIs(s, lease.Extend(s.Ctx, 0), quorlock.ErrLost)
}

func TestARenewalThatArrivesAfterTheQuarantineSetsNoKeyAgain(t *testing.T) {
	s := newScene(t, 1)
	a, b := s.process(), s.process()
	slow := []quorlock.Option{quorlock.WithTTL(time.Hour), quorlock.WithNodeTimeout(10 * time.Minute), noRenewal}
	lease := s.Lock(a.Mutex("job", slow...))
	s.Servers[0].Flush()
	require.False(s, s.grants(a.Locker)) // so it knows of the loss

	a.Links.Set(proxy.Stalled)
	renewed := make(chan error, 1)
	go func() { renewed <- lease.Extend(s.Ctx, 0) }()
	s.Unlock(s.Lock(b.Mutex("job")))
	a.Links.Set(proxy.Open)
	assert.ErrorIs(s, <-renewed, quorlock.ErrLost)
}

func TestAJumpOfAServersClockAdmitsNoSecondHolder(t *testing.T) {
	forEach(t, backends, func(t *testing.T, nodes int) {
		story := rig.NewStory(t)
		servers := append([]*rig.Server{rig.StartWithClock(t)}, rig.Real(t, nodes-1).Servers...)
		s := scene{story, rig.FleetOf(t, servers...)}
		a, b := s.process(), s.process()
		overlapping(a, b)
		lease := s.Lock(a.Mutex("job", noRenewal))
		waiter := s.succession(lease)
		won := waiter.lock(b.Mutex("job"))
		s.awaitCopies("__quorlock__:queue:job", 1)

		servers[0].SetClock(15 * time.Second)
		waiter.await(won, nil)
	})
}

func TestAClockThatJumpsBackDoesNotProlongAQuarantine(t *testing.T) {
	story := rig.NewStory(t)
	server := rig.StartWithClock(t)
	s := scene{story, rig.FleetOf(t, server)}
	a := s.process(s.lasting(time.Second)...)
	server.Flush()
	require.False(s, s.grants(a.Locker))
	server.SetClock(-time.Hour)
	s.poll("the quarantine to end", func() bool { return s.grants(a.Locker) })
}
