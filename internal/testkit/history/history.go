// Package history records the leases of a test run, and checks them against what a lock promises.
package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// The violations that Check finds.
var (
	ErrOverlap = errors.New("two holders at once")
	ErrFence   = errors.New("a fence did not rise")
)

// shown is how many of the leases before a violation its error lists.
const shown = 20

// Lease is the time in which one holder could rely on one name.
type Lease struct {
	Name, Holder string
	Shared       bool
	From, To     time.Duration // since the run began; To is excluded
	Fence        int64         // 0 if it drew none
}

func (l Lease) String() string {
	verb := "writes"
	if l.Shared {
		verb = "reads"
	}
	return fmt.Sprintf("%s %s %s from %v to %v, fence %d", l.Holder, verb, l.Name, l.From, l.To, l.Fence)
}

// Log collects leases, in any order and from any goroutine. The zero value is ready to use.
type Log struct {
	mu     sync.Mutex
	byName map[string][]Lease
}

// Add records a lease. One that was over before its holder could use it is left out.
func (log *Log) Add(l Lease) {
	if l.To <= l.From {
		return
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	if log.byName == nil {
		log.byName = map[string][]Lease{}
	}
	log.byName[l.Name] = append(log.byName[l.Name], l)
}

// Check returns the first violation on each name: a writer that overlaps any other lease, or a fence that is not above
// those of all earlier holders. It takes O(n log n) time.
func (log *Log) Check() error {
	log.mu.Lock()
	defer log.mu.Unlock()
	var violations []error
	for _, leases := range log.byName {
		slices.SortFunc(leases, func(a, b Lease) int { return cmp.Compare(a.From, b.From) })
		violations = append(violations, sweep(leases))
	}
	return errors.Join(violations...)
}

// sweep checks one name's leases, which are in order of their start.
func sweep(leases []Lease) error {
	var writer, longest, fenced Lease // so far: the last writer, the lease that ends last, the last with a fence
	for i, l := range leases {
		rival := longest
		if l.Shared {
			rival = writer
		}
		switch {
		case l.From < rival.To:
			return violation(ErrOverlap, rival, leases[:i+1])
		case l.Fence != 0 && l.Fence <= fenced.Fence:
			return violation(ErrFence, fenced, leases[:i+1])
		}
		if !l.Shared {
			writer = l
		}
		if l.To > longest.To {
			longest = l
		}
		if l.Fence != 0 {
			fenced = l
		}
	}
	return nil
}

// violation says that the last of leases conflicts with earlier.
func violation(kind error, earlier Lease, leases []Lease) error {
	var before strings.Builder
	for _, l := range leases[max(len(leases)-shown, 0):] {
		fmt.Fprintf(&before, "\n\t%v", l)
	}
	return fmt.Errorf("%w: %v, and then %v. The leases up to it:%s", kind, earlier, leases[len(leases)-1], &before)
}
