package sim

import (
	"fmt"
	"time"

	"github.com/quorlock/quorlock/internal/testkit/workload"
)

// keyLengths is how long the keys of a schedule are set for. The guarantee depends on it, and so do the faults.
type keyLengths string

const (
	// No key is set for more than the quarantine. Any fault may strike.
	shortKeys keyLengths = "short keys"
	// Every Locker has the same TTL, above the quarantine, and no key is longer.
	equalLongKeys keyLengths = "equal long keys"
	// TTLs differ, and MinHold and Extend go above the quarantine.
	mixedKeys keyLengths = "mixed keys"
	// Like mixedKeys, but every holder renews for as long as its key lives.
	renewedKeys keyLengths = "mixed keys that are renewed"
)

// infoAccess is where the servers allow INFO.
type infoAccess string

const (
	infoEverywhere   infoAccess = "INFO everywhere"
	infoNotInScripts infoAccess = "INFO not in scripts"
	infoForbidden    infoAccess = "INFO forbidden"
)

// deployment is what stays the same throughout a schedule.
type deployment struct {
	size     int  // nodes
	single   bool // the backend
	replicas int
	info     infoAccess
	evicts   bool // volatile-lru, at the memory limit
	proxied  bool // a proxy keeps the clients' connections through restarts and failovers

	ttl         time.Duration // the shortest of any Locker, and the scale of all faults
	nodeTimeout time.Duration
	quarantine  time.Duration // 0 with the guard off
	keys        keyLengths
	longest     time.Duration // of any key

	losesData, jumps, fences bool
}

func chooseDeployment(d dice, guard bool) deployment {
	dep := deployment{
		size: pick(d, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3, 3, 4, 5, 5),
		info: pick(d, infoEverywhere, infoEverywhere, infoEverywhere, infoEverywhere, infoNotInScripts, infoForbidden),
		// Some of the library's times are fixed, such as the replica grace. A short TTL is dwarfed by them.
		ttl:    pick(d, 300*time.Millisecond, 300*time.Millisecond, 2*time.Second, 10*time.Second),
		keys:   pick(d, shortKeys, shortKeys, shortKeys, equalLongKeys, mixedKeys, mixedKeys, renewedKeys),
		evicts: d.chance(0.2), proxied: d.chance(0.2), losesData: true, fences: true,
	}
	dep.single = dep.size == 1 && d.chance(0.9)
	if dep.single && dep.info != infoForbidden { // or it would hide a failover
		dep.replicas = pick(d, 0, 0, 1, 2, 2)
	}
	dep.nodeTimeout = dep.ttl / 3
	if dep.roomToRetry() {
		dep.nodeTimeout = dep.ttl / 10
	}
	dep.quarantine = pick(d, dep.ttl, 2*dep.ttl)
	dep.longest = dep.quarantine

	switch {
	case !guard:
		dep.keys, dep.quarantine = shortKeys, 0
	case dep.single && d.chance(0.1):
		dep.keys, dep.quarantine, dep.losesData = shortKeys, 0, false
	case dep.keys != shortKeys:
		dep.quarantine, dep.longest = dep.ttl, dep.ttl*time.Duration(pick(d, 3, 5))
	case d.chance(0.3):
		// Once a counter is lost, fences need clocks that agree.
		dep.jumps, dep.losesData = true, d.chance(0.5)
		dep.fences = !dep.losesData
	}
	return dep
}

// roomToRetry reports whether a lease outlasts several node timeouts and handshakes.
func (dep *deployment) roomToRetry() bool { return dep.ttl >= time.Second }

// mixed reports whether a caller's TTL can be shorter than another's long key.
func (dep *deployment) mixed() bool { return dep.keys == mixedKeys || dep.keys == renewedKeys }

// lockerTTL chooses the TTL of a process.
func (dep *deployment) lockerTTL(d dice) time.Duration {
	switch {
	case dep.keys == equalLongKeys:
		return dep.longest
	case dep.mixed():
		return pick(d, dep.ttl, dep.longest)
	}
	return pick(d, dep.ttl, dep.ttl, dep.ttl, dep.longest)
}

// lull outlasts every packet, key and failover of a storm, and the time for which a Locker keeps idle connections.
func (dep *deployment) lull() time.Duration { return oldMasterServes + 6*time.Second + 12*dep.longest }

// patience is how long the last waiter of a round may take to be served.
func (dep *deployment) patience() time.Duration {
	wait := 20*time.Second + 66*(dep.longest-dep.ttl) + 66*max(dep.ttl-300*time.Millisecond, 0)
	if dep.replicas > 0 {
		wait += oldMasterServes + replicaGrace
	}
	return wait
}

// traits names what the tests want to have seen.
func (dep *deployment) traits() workload.Counts {
	traits := workload.Counts{string(dep.keys): 1, string(dep.info): 1, fmt.Sprint("TTL ", dep.ttl): 1}
	for trait, has := range map[string]bool{
		"single": dep.single, "redlock": !dep.single, "replicas": dep.replicas > 0, "volatile eviction": dep.evicts,
		"proxied": dep.proxied,
	} {
		if has {
			traits[trait] = 1
		}
	}
	return traits
}
