package held

import (
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/inflight"
	"github.com/quorlock/quorlock/watchdog"
)

// fullLoad is the sum of the loads of as many locks as a Keeper can renew.
const fullLoad = 1 << 50

// Keeper has what the Locks of one Locker share.
type Keeper struct {
	started  time.Time // before any lease has opened
	nodes    int
	capacity config.Capacity
	events   *event.Queue
	dog      watchdog.Dog
	locks    *inflight.Counter
	load     atomic.Int64
	closed   chan struct{}
}

// NewKeeper returns a Keeper for locks on so many nodes.
func NewKeeper(nodes int, capacity config.Capacity, events *event.Queue) *Keeper {
	return &Keeper{
		started: time.Now().Add(-1), nodes: nodes, capacity: capacity, events: events, locks: inflight.New(), closed: make(chan struct{}),
	}
}

// CheckRoom returns an error if one more lock would put the renewal of the others at risk. Callers ask before an attempt:
// a lock that has been won is never turned away for lack of room.
func (k *Keeper) CheckRoom() error {
	if k.load.Load() < fullLoad {
		return nil
	}
	return errs.Overloaded("the Locker holds as many leases as it can keep: the limits are %d leases, and %d renewals a second "+
		"with each node counted, and at least three", k.capacity.Locks, k.capacity.Renewals)
}

// minRenewalCost is the least number of nodes that a renewal counts as: with fewer, the process's own work is the limit.
const minRenewalCost = 3

// loadOf returns the share of fullLoad that a lock takes: by its renewals, and at least by its memory.
func (k *Keeper) loadOf(cfg *config.Config, ttl time.Duration) int64 {
	share := 1 / float64(k.capacity.Locks)
	if cfg.Watchdog {
		share = max(share, float64(max(k.nodes, minRenewalCost))/cfg.RenewEvery(ttl).Seconds()/float64(k.capacity.Renewals))
	}
	return int64(min(share, 1)*fullLoad) + 1
}

// Drain refuses new Locks. The channel is closed when all have ended, and their releases have been sent.
func (k *Keeper) Drain() <-chan struct{} { return k.locks.Drain() }

// Close ends every Lock with ErrClosed. It must be called only once.
func (k *Keeper) Close() {
	close(k.closed)
	k.dog.Close()
}

// Leases returns the leases that are valid now, in no order.
func (k *Keeper) Leases() []*Lease {
	var leases []*Lease
	for _, target := range k.dog.Targets() {
		lock := target.(*Lock)
		lock.mu.Lock()
		for r := range below(lock.refs) {
			// A lease on several names is listed for the first.
			if r.isOpen() && r == &r.lease.refs[0] && r.lease.cause.Load() == nil {
				leases = append(leases, r.lease)
			}
		}
		lock.mu.Unlock()
	}
	return leases
}
