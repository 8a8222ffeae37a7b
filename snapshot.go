package quorlock

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
)

// Snapshot is the leases and the blocked calls of one Locker, the oldest first.
type Snapshot struct {
	Leases  []HeldLease
	Blocked []BlockedCall
}

// HeldLease is a valid lease.
type HeldLease struct {
	Name   string
	Shared bool // it is a read lease
	Nested bool
	Age    time.Duration
	Site   string // file:line of the call that took it
	// CallEnded says that the context of that call has ended. If it was a request's, an Unlock may have been forgotten.
	CallEnded bool
}

// BlockedCall is a call that is waiting for a lock.
type BlockedCall struct {
	Name   string // for a MultiMutex, the name that it is waiting for now
	Shared bool   // it wants a read lease
	Age    time.Duration
	Site   string // file:line of the call
	// Holds has the names that its context or its goroutine holds already, sorted.
	Holds []string
	// Deadlock says that it is in a cycle of goroutines, each of which waits for a name that the next one holds. A cycle
	// of one is a goroutine that waits for itself. A cycle that passes through another Locker shows only in Holds.
	Deadlock bool
}

// Snapshot tells what this Locker holds and waits for, to find out why a request is stuck. It does no I/O.
func (l *Locker) Snapshot() Snapshot {
	leases, blocked := l.engine().Snapshot()
	now := time.Now()
	sites := map[event.Site]string{}
	site := func(caller held.Caller) string {
		if _, known := sites[caller.Site]; !known {
			sites[caller.Site] = caller.Site.String()
		}
		return sites[caller.Site]
	}

	var s Snapshot
	for _, lease := range leases {
		s.Leases = append(s.Leases, HeldLease{
			Name: lease.Spec().Name(), Shared: lease.Spec().Shared, Nested: lease.Nested(), Age: lease.Age(now),
			Site: site(lease.Caller()), CallEnded: lease.Caller().Ended(),
		})
	}
	for _, b := range blocked {
		s.Blocked = append(s.Blocked, blockedCall(b, now, site(b.Caller)))
	}
	slices.SortFunc(s.Leases, func(a, b HeldLease) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(s.Blocked, func(a, b BlockedCall) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Name, b.Name)) })
	return s
}

func blockedCall(b acquire.Blocked, now time.Time, site string) BlockedCall {
	return BlockedCall{Name: b.Name, Shared: b.Spec.Shared, Age: now.Sub(b.Since), Site: site, Holds: b.Holds, Deadlock: b.Deadlock}
}

// String has a line for each lease and each blocked call, with the names quoted.
func (s Snapshot) String() string {
	lines := []string{fmt.Sprintf("leases: %d, blocked calls: %d", len(s.Leases), len(s.Blocked))}
	for _, l := range s.Leases {
		line := describe("holds", l.Name, l.Shared, l.Age, l.Site)
		if l.Nested {
			line += ", nested"
		}
		if l.CallEnded {
			line += ": the context of that call has ended, was an Unlock forgotten?"
		}
		lines = append(lines, line)
	}
	for _, b := range s.Blocked {
		line := describe("waits for", b.Name, b.Shared, b.Age, b.Site)
		if len(b.Holds) > 0 {
			line += fmt.Sprintf(", while it holds %.200q", b.Holds)
		}
		switch {
		case b.Deadlock && slices.Contains(b.Holds, b.Name):
			line += ": deadlock, it waits for itself; pass it the lease's context"
		case b.Deadlock:
			line += ": deadlock, the holder waits for it in turn; lock in one order, or with a MultiMutex"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func describe(verb, name string, shared bool, age time.Duration, site string) string {
	mode := ""
	if shared {
		mode = " to read"
	}
	return fmt.Sprintf("%s %.200q%s, for %v, at %s", verb, name, mode, age.Round(time.Millisecond), site)
}
