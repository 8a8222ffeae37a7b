package held

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
)

// Spec is what a lease is for. It does not change.
type Spec struct {
	Names    []string // sorted and distinct
	Config   *config.Config
	Pool     string // the name of the Semaphore or AnyMutex that it is a slot of, or empty
	Shared   bool
	Internal bool // the library takes it for itself, so that it causes no events
}

// Name returns the names, separated by commas.
func (s *Spec) Name() string { return strings.Join(s.Names, ",") }

// MutexName returns the name of the Mutex that gives such leases.
func (s *Spec) MutexName() string { return cmp.Or(s.Pool, s.Name()) }

// Caller is who asked for a lease.
type Caller struct {
	Site      event.Site
	Goroutine int64
	Done      <-chan struct{} // of the call's context
}

// NewCaller describes a call that this goroutine makes from site.
func NewCaller(ctx context.Context, site event.Site) Caller {
	return Caller{Site: site, Goroutine: goid.Get(), Done: ctx.Done()}
}

// Ended reports whether the call's context has ended.
func (c Caller) Ended() bool {
	select {
	case <-c.Done:
		return true
	default:
		return false
	}
}

// Lease is one caller's handle on its Locks. The root package's Lease is this type, and documents its methods.
type Lease struct {
	keeper *Keeper
	spec   *Spec
	refs   []Ref // one for each name
	one    [1]Ref
	caller Caller
	opened time.Duration // from the Keeper's start, which takes a third of the room of a time.Time; 0 before Open

	cause    atomic.Pointer[error] // why it has ended; set once
	owner    atomic.Int64          // the first goroutine that took its context, or 0
	unlocked atomic.Bool           // Unlock or Detach has been called
	reported atomic.Bool           // as held for unusually long

	mu      sync.Mutex // guards the fields below
	until   time.Time  // once settled, the end of its validity; before that, no later than it
	signal  *signal    // of its first context
	extra   *extra     // nil until it needs one
	settled bool       // its end has been signalled
}

// extra is the part of a Lease that most have no use for.
type extra struct {
	loss    error // a loss that only Unlock found
	done    chan struct{}
	signals map[<-chan struct{}]*signal // of its other contexts, by their parent's Done
	fence   *fence
}

// needExtra needs mu.
func (l *Lease) needExtra() *extra {
	if l.extra == nil {
		l.extra = &extra{}
	}
	return l.extra
}

// NewLease returns a lease whose Refs are still to be attached.
func (k *Keeper) NewLease(spec *Spec, caller Caller) *Lease {
	l := &Lease{keeper: k, spec: spec, caller: caller}
	l.refs = l.one[:]
	if len(spec.Names) > 1 {
		l.refs = make([]Ref, len(spec.Names))
	}
	for i := range l.refs {
		l.refs[i].lease = l
	}
	return l
}

// Ref returns the Ref for name number i.
func (l *Lease) Ref(i int) *Ref { return &l.refs[i] }

// Spec returns what the lease is for.
func (l *Lease) Spec() *Spec { return l.spec }

// Caller returns who asked for the lease.
func (l *Lease) Caller() Caller { return l.caller }

// Age returns the time from the lease's opening to now.
func (l *Lease) Age(now time.Time) time.Duration { return now.Sub(l.keeper.started) - l.opened }

// Nested reports whether all its names are held through other leases.
func (l *Lease) Nested() bool { return len(l.own()) == 0 }

// Owner returns the goroutine that the lease belongs to: the first to take its context, and until then its caller.
func (l *Lease) Owner() int64 {
	if owner := l.owner.Load(); owner != 0 {
		return owner
	}
	return l.caller.Goroutine
}

// own returns the Refs that are not nested.
func (l *Lease) own() (refs []*Ref) {
	for i := range l.refs {
		if l.refs[i].parent == nil {
			refs = append(refs, &l.refs[i])
		}
	}
	return refs
}

func (l *Lease) refTo(name string) *Ref {
	if i, ok := slices.BinarySearch(l.spec.Names, name); ok {
		return &l.refs[i]
	}
	return nil
}

// Open starts a lease whose Refs are all attached. If it returns false, one of the Locks is over, and the caller must
// Discard the lease.
func (l *Lease) Open() bool {
	now := time.Now()
	l.opened = now.Sub(l.keeper.started)
	for i := range l.refs {
		if !l.refs[i].open(now) {
			return false
		}
	}
	return true
}

// Commit says that an open lease goes to its caller, whose call began at the given time. Only from here on does its
// MinHold count, and is it reported.
func (l *Lease) Commit(ctx context.Context, began time.Time) {
	if l.keeper.events == nil && l.spec.Config.MinHold == 0 {
		return
	}
	took := time.Since(began)
	for i := range l.refs {
		if r := &l.refs[i]; r.parent == nil {
			r.commit(ctx, took)
		}
	}
}

// Until returns the end of the validity.
func (l *Lease) Until() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled {
		return l.until
	}
	return l.validity()
}

func (l *Lease) validity() time.Time {
	until := l.refs[0].lock.until()
	for i := 1; i < len(l.refs); i++ {
		until = clock.Earlier(until, l.refs[i].lock.until())
	}
	return until
}

// Done returns a channel that is closed when the lease ends.
func (l *Lease) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	x := l.needExtra()
	if x.done == nil {
		x.done = make(chan struct{})
		if l.settled {
			close(x.done)
		}
	}
	return x.done
}

// Err returns why the lease has ended, or nil. It reads the clock, as after a pause the watchdog may not have run yet.
func (l *Lease) Err() error { return l.errAt(time.Now()) }

func (l *Lease) errAt(now time.Time) error {
	if l.cause.Load() == nil && l.overdue(now) {
		for i := range l.refs {
			if k := l.refs[i].lock; clock.Passed(k.until(), now) {
				k.expire()
			}
		}
	}
	cause := l.cause.Load()
	if cause == nil {
		return nil
	}
	settle(l) // whoever set the cause may not have got that far
	return *cause
}

// overdue reports whether the validity is over. That only ever grows, so the Locks are read just when the end that was
// last seen has come, and the answer costs the same for any number of names.
func (l *Lease) overdue(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled || !clock.Passed(l.until, now) {
		return false
	}
	l.until = l.validity()
	return clock.Passed(l.until, now)
}

// settle completes the end of leases that have a cause. It is safe to repeat. Losing one name loses all that the lease
// took itself, and so the leases nested in those.
func settle(leases ...*Lease) {
	for i := 0; i < len(leases); i++ {
		l := leases[i]
		if cause := *l.cause.Load(); errors.Is(cause, errs.ErrLost) && !l.isSettled() {
			for _, r := range l.own() {
				leases = append(leases, r.lock.fail(cause)...)
			}
		}
	}
	for _, l := range leases {
		l.announce(time.Now())
	}
}

func (l *Lease) isSettled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settled
}

// announce fixes Until, and tells those who wait for the end.
func (l *Lease) announce(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.settled {
		return
	}
	l.settled = true
	cause := l.cause.Load()
	l.until = l.validity()
	// After Close or Detach the key stays, and keeps others out for as long as it would have.
	if cause != &errDetached && !errors.Is(*cause, errs.ErrClosed) {
		l.until = clock.Earlier(l.until, now)
	}
	// Contexts first, so that whoever sees Done closed finds them cancelled.
	l.cancelContexts(*cause)
	if l.extra != nil && l.extra.done != nil {
		close(l.extra.done)
	}
}
