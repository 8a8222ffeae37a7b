//go:build unix

package torture

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// These leave a holder a second to spare in every fault, for a busy machine.
const (
	roomyTTL     = 3 * time.Second
	shortTimeout = 200 * time.Millisecond
)

// Each process holds one name from start to end, while another waits for it.
func TestTortureCostsNoLeaseThatCouldBeRenewed(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]scenario{
		"redlock": {deployment: deployment{nodes: 3, evicts: true}, round: func(x *torture) {
			for i := range x.masters {
				x.evict(i)()
			}
			x.loseData(x.rand.IntN(x.nodes))()
		}},
		"single":               {deployment: deployment{nodes: 1}, round: func(x *torture) { x.loseData(0)() }},
		"single with replicas": {deployment: deployment{nodes: 1, replicas: 2}, round: (*torture).moveAddress},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := newTorture(t, s.deployment, roomyTTL, quorlock.WithTTL(roomyTTL), quorlock.WithNodeTimeout(shortTimeout))
			outlast := x.holdThroughout()
			repeat(t, func() {
				x.awaitNoneBlank()
				heal := x.troubleLinksGently()
				outlast()
				heal()
				s.round(x)
				outlast()
			})
			t.Logf("faults: %v", x.faults)
		})
	}
}

// holdThroughout takes a lease in each process. What it returns waits until each has been renewed anew.
func (x *torture) holdThroughout() (outlast func()) {
	story := rig.Story{T: x.t, Ctx: x.t.Context()}
	var leases []*quorlock.Lease
	for i, p := range x.load.Processes {
		name := fmt.Sprint("held", i)
		lease := story.Lock(p.Locker.Mutex(name))
		leases = append(leases, lease)

		ctx, cancel := context.WithCancel(context.Background())
		gaveUp := make(chan error)
		go func() {
			_, err := x.load.Processes[(i+1)%processes].Locker.Mutex(name).Lock(ctx)
			gaveUp <- err
		}()
		x.t.Cleanup(func() {
			cancel()
			assert.ErrorIs(x.t, <-gaveUp, context.Canceled, "the rival for %s", name)
		})
	}
	return func() {
		now := time.Now()
		for i, lease := range leases {
			rig.Eventually(x.t, "a renewal", func() bool { return lease.Err() != nil || lease.Until().After(now.Add(roomyTTL)) })
			require.NoError(x.t, lease.Err(), "the lease of p%d, after %v", i, x.faults)
		}
	}
}

// troubleLinksGently gives all links of each process one fault, and each process another.
func (x *torture) troubleLinksGently() (heal func()) {
	faults := map[string]linkFault{
		"half-open connections": once((*proxy.Proxy).ForgetOpen),
		"silent subscriptions":  once((*proxy.Proxy).ForgetSubscribed),
		"slow answers":          delay(shortTimeout * 6 / 10),
		"slow handshakes":       slowHandshake(shortTimeout * 3 / 2),
	}
	var heals []func()
	order := x.rand.Perm(processes)
	for i, kind := range slices.Sorted(maps.Keys(faults)) {
		x.faults[kind]++
		x.links[order[i]].Each(func(link *proxy.Proxy) { heals = append(heals, faults[kind](link)) })
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}
