package quorum

import "strings"

// Eviction is which keys a server may remove when it is full.
type Eviction uint8

// The kinds of eviction, from best to worst.
const (
	EvictsNothing  Eviction = iota
	EvictsLocks             // keys with a TTL; records restore them
	EvictsAnything          // the marker and the records too, so that no lock is safe
)

// EvictionOf judges a maxmemory policy, which is "" on a server without a limit.
func EvictionOf(policy string) Eviction {
	switch {
	case policy == "" || policy == "noeviction":
		return EvictsNothing
	case strings.HasPrefix(policy, "volatile-"):
		return EvictsLocks
	}
	return EvictsAnything
}
