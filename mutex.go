package quorlock

import (
	"context"
	"slices"
	"strings"

	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
)

// Mutex names a lock. It holds no state of a holder, so goroutines may share it and are excluded from each other.
type Mutex interface {
	// Name returns the name, without the prefix. A MultiMutex or an AnyMutex has its names in sorted order, separated
	// by commas.
	Name() string

	// Lock waits until it holds the lock, ctx ends, MaxWait passes or the Locker closes. ctx bounds only the wait.
	// Waiters are served in order of arrival, across processes.
	//
	// It rides out outages, but returns ErrUnavailable at once on a fault that waiting cannot cure, such as a bad
	// password. A wait that ends matches the context's error (DeadlineExceeded for MaxWait) and exactly one of
	// ErrLocked and ErrUnavailable. After any error, whatever it wrote is withdrawn.
	Lock(ctx context.Context) (*Lease, error)

	// TryLock does not wait for a holder: it returns ErrLocked if somebody has the lock or is about to get it, and
	// ErrUnavailable if too few nodes could vote. When several callers try a free lock at once, one of them wins.
	TryLock(ctx context.Context) (*Lease, error)
}

// RWMutex is a Mutex that readers can share. Its write side is the Mutex of the same name.
//
// A waiting writer blocks new readers, but never nested ones. A read inside a write nests; a write inside a read is
// ErrInvalid.
//
// Readers of one Locker that wait at the same time with the same options, and with neither MinHold nor MaxHold, share one
// entry in Redis. It is released by the last of them, and an Extend by one extends all.
type RWMutex interface {
	Mutex
	// RLocker returns the read side.
	RLocker() Mutex
}

// mutex is every kind of Mutex.
type mutex struct {
	engine *acquire.Engine
	spec   held.Spec
	one    [1]string      // spec.Names, if there is only one
	slots  *acquire.Slots // nil unless it is a Semaphore or an AnyMutex
	err    error          // what Lock returns, if the mutex is invalid
}

// Mutex returns the lock called name, which can be any bytes from 1 up to 16 KiB. Making one costs no I/O and keeps
// nothing.
func (l *Locker) Mutex(name string, opts ...Option) Mutex { return l.mutex(name, opts) }

// RWMutex returns the read-write lock called name.
func (l *Locker) RWMutex(name string, opts ...Option) RWMutex { return l.mutex(name, opts) }

// MultiMutex returns a lock on all of names or none, for up to 10,000 names. Callers never deadlock, whatever the order
// of their names; duplicates collapse. Losing one name loses all. Locking a member with the lease's context nests, and
// one fence is valid for every member.
func (l *Locker) MultiMutex(names []string, opts ...Option) Mutex {
	m := &mutex{engine: l.engine()}
	m.spec.Names = slices.Compact(slices.Sorted(slices.Values(names)))
	m.configure(config.CheckNames(m.spec.Names...), opts)
	return m
}

// Semaphore returns a lock that up to size callers hold at once, across all processes, in order of arrival. size goes up to
// 10,000. Processes that disagree on it never exceed the largest.
//
// Each holder has an ordinary lease on one slot, which is renewed, fenced and freed after a crash like any other.
// [Lease.Name] is name#0 for the first slot, name#1 for the second, and so on. Waiters queue on name#gate. Use those names
// for nothing else. Locking it again with its lease's context takes another slot, and it has nothing to do with the Mutex
// of the same name.
func (l *Locker) Semaphore(name string, size int, opts ...Option) Mutex {
	slots, err := acquire.Semaphore(name, size)
	return l.pool(name, slots, err, opts)
}

// AnyMutex returns a lock on any one of up to 10,000 names that is free, and [Lease.Name] says which. It never returns a
// name that is held, even by the caller. TryLock is [ErrLocked] only if none is free. Each name excludes the Mutex of that
// name.
func (l *Locker) AnyMutex(names []string, opts ...Option) Mutex {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	slots, err := acquire.AnyOf(names)
	return l.pool(strings.Join(names, ","), slots, err, opts)
}

func (l *Locker) pool(name string, slots *acquire.Slots, invalid error, opts []Option) Mutex {
	m := &mutex{engine: l.engine(), spec: held.Spec{Pool: name}, slots: slots}
	m.configure(invalid, opts)
	return m
}

func (l *Locker) mutex(name string, opts []Option) *mutex {
	m := &mutex{engine: l.engine(), one: [1]string{name}}
	m.spec.Names = m.one[:]
	m.configure(config.CheckNames(name), opts)
	return m
}

// configure applies opts, unless the mutex is invalid already.
func (m *mutex) configure(invalid error, opts []Option) {
	m.spec.Config = m.engine.Config()
	m.err = invalid
	if invalid == nil && len(opts) > 0 {
		m.spec.Config, m.err = config.Apply(m.spec.Config, config.Mutex, opts)
	}
}

func (m *mutex) Name() string { return m.spec.MutexName() }

func (m *mutex) RLocker() Mutex {
	reader := *m
	reader.spec.Shared = true
	if m.slots != nil { // only a type assertion gets here
		reader.err = errs.Invalidf("a Semaphore or an AnyMutex has no read side")
	}
	return &reader
}

func (m *mutex) Lock(ctx context.Context) (*Lease, error) { return m.lock(ctx, true, event.Caller()) }

func (m *mutex) TryLock(ctx context.Context) (*Lease, error) {
	return m.lock(ctx, false, event.Caller())
}

func (m *mutex) lock(ctx context.Context, wait bool, site event.Site) (*Lease, error) {
	if m.err != nil {
		return nil, m.err
	}
	m.engine.Pace()
	wait = wait && m.spec.Config.MaxWait != 0
	if m.slots != nil {
		lease, err := m.engine.LockSlot(ctx, m.slots, &m.spec, wait, site)
		return (*Lease)(lease), publicError(err)
	}
	lease, err := m.engine.Lock(ctx, &m.spec, wait, site)
	return (*Lease)(lease), publicError(err)
}
