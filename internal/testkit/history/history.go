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
	ErrMinHold = errors.New("a name was acquired while MinHold kept it")
	ErrCrowded = errors.New("more holders than a semaphore's size")
)

// shown is how many of the leases before a violation its error lists.
const shown = 20

// Lease is the time in which one holder could rely on one name.
type Lease struct {
	Name, Holder string
	Shared       bool
	From, To     time.Duration // since the run began; To is excluded
	Fence        int64         // 0 if it drew none
	Kept         time.Duration // until then, its MinHold keeps others out
	Resumed      bool          // it continues a detached lease, whose MinHold is its own
	Semaphore    Semaphore     // the one that Name is a slot of, if any
}

// Semaphore is a set of slots.
type Semaphore struct {
	Name string
	Size int
}

func (l Lease) String() string {
	verb := "writes"
	if l.Shared {
		verb = "reads"
	}
	text := fmt.Sprintf("%s %s %s from %v to %v, fence %d", l.Holder, verb, l.Name, l.From, l.To, l.Fence)
	if l.Kept > 0 {
		text += fmt.Sprint(", kept until ", l.Kept)
	}
	return text
}

// Log collects leases, in any order and from any goroutine. The zero value is ready to use.
type Log struct {
	mu     sync.Mutex
	leases []Lease
}

// Add records a lease. One that was over before its holder could use it is left out.
func (log *Log) Add(l Lease) {
	if l.To <= l.From {
		return
	}
	log.mu.Lock()
	defer log.mu.Unlock()
	log.leases = append(log.leases, l)
}

// Check returns the first violation on each name and on each semaphore. It takes O(n log n) time.
func (log *Log) Check() error {
	log.mu.Lock()
	defer log.mu.Unlock()
	slices.SortFunc(log.leases, func(a, b Lease) int { return cmp.Compare(a.From, b.From) })
	byName, bySemaphore := map[string][]Lease{}, map[Semaphore][]Lease{}
	for _, l := range log.leases {
		byName[l.Name] = append(byName[l.Name], l)
		if l.Semaphore.Size > 0 {
			bySemaphore[l.Semaphore] = append(bySemaphore[l.Semaphore], l)
		}
	}
	var violations []error
	for _, leases := range byName {
		violations = append(violations, checkExclusion(leases), checkMinHold(leases), checkFences(leases))
	}
	for semaphore, leases := range bySemaphore {
		violations = append(violations, checkSize(leases, semaphore.Size))
	}
	return errors.Join(violations...)
}

// The checks below take leases in order of their start.

func checkExclusion(leases []Lease) error {
	return checkRivals(ErrOverlap, leases, func(l Lease) time.Duration { return l.To }, func(Lease) bool { return false })
}

func checkMinHold(leases []Lease) error {
	return checkRivals(ErrMinHold, leases, func(l Lease) time.Duration { return l.Kept }, func(l Lease) bool { return l.Resumed })
}

// checkRivals finds a lease that starts before the end of an earlier one, unless it is exempt or both are readers.
func checkRivals(kind error, leases []Lease, end func(Lease) time.Duration, exempt func(Lease) bool) error {
	var writer, anybody Lease // those that end last so far
	for i, l := range leases {
		rival := anybody
		if l.Shared {
			rival = writer
		}
		if l.From < end(rival) && !exempt(l) {
			return violation(kind, rival, leases[:i+1])
		}
		if !l.Shared && end(l) > end(writer) {
			writer = l
		}
		if end(l) > end(anybody) {
			anybody = l
		}
	}
	return nil
}

func checkFences(leases []Lease) error {
	var fenced Lease
	for i, l := range leases {
		if l.Fence == 0 {
			continue
		}
		if l.Fence <= fenced.Fence {
			return violation(ErrFence, fenced, leases[:i+1])
		}
		fenced = l
	}
	return nil
}

func checkSize(leases []Lease, size int) error {
	var holders []Lease
	for i, l := range leases {
		holders = slices.DeleteFunc(holders, func(earlier Lease) bool { return earlier.To <= l.From })
		if len(holders) == size {
			return violation(ErrCrowded, holders[0], leases[:i+1])
		}
		holders = append(holders, l)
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
