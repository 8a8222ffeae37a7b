//go:build unix

package upgrade_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// asleep is for a waiter that only a message can wake.
const asleep = " ttl=1h timeout=10m backoff=1h"

func TestEachVersionExcludesTheOther(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		a, b := s.start(first), s.start(second)
		for _, terms := range []string{"", " ttl=1h"} {
			a.do("try job" + terms)
			b.refused("try job" + terms)
			b.refused("try job read" + terms)
			assert.Equal(s, "held=true holder=peer readers=0 waiters=0", b.do("inspect job"))
			a.do("unlock job")

			a.do("lock job read" + terms)
			b.refused("try job" + terms)
			b.do("try job read" + terms)
			a.do("renew job")
			a.do("unlock job")
			a.refused("try job" + terms)
			b.do("renew job")
			b.do("unlock job")
			s.awaitCopies("job", 0)
		}
		a.do("try nightly minhold=24h")
		a.do("unlock nightly")
		b.refused("try nightly")
		b.do("force nightly")
		b.do("lock nightly")
	})
}

func TestWaitersOfBothVersionsAreWokenInOrder(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		holder := s.start(first)
		holder.do("try job" + asleep)
		s.awaitCopies("job", len(s.Servers))
		fence := holder.fence("job")
		var waiters []*peer
		for i, v := range []version{second, first, second, first, second} {
			side := []string{"", "", " read", " read", ""}[i]
			waiters = append(waiters, s.start(v).begin("lock job"+side+asleep))
			s.awaitListeners("job", i+1)
		}
		assert.Equal(s, "held=true holder=peer readers=0 waiters=5", holder.do("inspect job"))

		holder.do("unlock job")
		for _, group := range [][]*peer{waiters[:1], waiters[1:2], waiters[2:4], waiters[4:]} {
			for _, waiter := range group {
				waiter.finish()
			}
			if len(group) == 1 {
				next := group[0].fence("job")
				assert.Greater(s, next, fence)
				fence = next
			}
			for _, waiter := range group {
				waiter.do("unlock job")
			}
		}
		s.awaitCopies("job", 0)
	})
}

// An old waiter takes the message for its lease, and counts on the TTL that it asked for.
func TestAnOldWaiterIsGrantedItsWholeTTLAndLeavesNoRecord(t *testing.T) {
	onBothBackends(t, func(s scene) {
		holder, waiter := s.start(newVersion), s.start(oldVersion)
		holder.do("try job ttl=1h")
		s.awaitCopies("job", len(s.Servers))
		waiter.begin("lock job" + asleep)
		s.awaitListeners("job", 1)
		holder.do("unlock job")
		waiter.finish()
		for _, admin := range s.Admins {
			rig.Eventually(s, "the grant", func() bool { return admin.Exists(s.Ctx, "__quorlock__:queue:job").Val() == 0 })
			assert.Greater(s, admin.PTTL(s.Ctx, "job").Val(), 50*time.Minute)
		}
		waiter.do("unlock job")
		s.awaitCopies("__quorlock__:records", 0)
	})
}

func TestATokenResumesOnceInEitherVersion(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		a, b := s.start(first), s.start(second)
		a.do("try job ttl=1h")
		fence := a.fence("job")
		token := a.do("detach job")
		b.do("resume job " + token)
		assert.Contains(s, a.begin("resume job "+token).answer(), "lock lost")
		a.refused("try job")
		assert.GreaterOrEqual(s, b.fence("job"), fence)
		b.do("unlock job")
		a.do("lock job")
	})
}

func TestBothVersionsHaveOneHolderAndRisingFencesUnderLoad(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		s.start(first).do("try first-use")
		work := "work job " + filepath.Join(s.TempDir(), "resource")
		var workers []*peer
		for _, v := range []version{first, second, first, second} {
			workers = append(workers, s.start(v).begin(work))
		}
		for _, worker := range workers {
			worker.finish()
		}
		s.awaitCopies("job", 0)
	})
}

func TestNeitherAnUpgradeNorARollbackCausesAPause(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		running := s.start(first)
		running.do("try held")
		s.awaitCopies("held", len(s.Servers))
		if len(s.Servers) > 1 {
			// With a node down, a win needs the trust of the other two.
			rig.Eventually(s, "the first use to be noted on every node", s.allFounded)
			s.Down(1)
		}
		for i, p := range []*peer{s.start(second), running, s.start(first), s.start(second)} {
			p.do(fmt.Sprint("try short", i))
			p.do(fmt.Sprint("try long", i, " minhold=24h"))
			running.do("renew held")
		}
	})
}

func (s scene) allFounded() bool {
	return !slices.ContainsFunc(s.Servers, func(server *rig.Server) bool {
		return strings.Fields(server.Do("get", markerKey))[3] != "1"
	})
}

func TestEachVersionHonoursAQuarantineThatTheOtherStarted(t *testing.T) {
	inBothOrders(t, func(s scene, first, second version) {
		if len(s.Servers) == 1 {
			s.Skip("the old version has no guard on one server")
		}
		witness := s.start(first)
		witness.do("try job")
		s.awaitCopies("job", 3)
		rig.Eventually(s, "the first use to be noted on every node", s.allFounded)
		s.Servers[0].Restart()
		witness.do("try other")
		s.awaitCopies(markerKey, 3)
		s.Down(1)
		assert.Contains(s, s.start(second).begin("try new").answer(), "unavailable")
	})
}
