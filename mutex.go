package quorlock

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/config"
)

// Mutex names a lock. It holds no state of a holder, so goroutines may share it and are excluded from each other.
type Mutex interface {
	// Name returns the name, without the prefix. A MultiMutex has its names in sorted order, separated by commas.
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
type RWMutex interface {
	Mutex
	// RLocker returns the read side.
	RLocker() Mutex
}

// mutex is every kind of Mutex.
type mutex struct {
	locker *Locker
	names  []string // sorted and distinct
	one    [1]string
	shared bool
	cfg    *config.Config
	err    error // what Lock returns, if the mutex is invalid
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
	m := &mutex{locker: l, names: slices.Compact(slices.Sorted(slices.Values(names)))}
	m.configure(opts)
	return m
}

func (l *Locker) mutex(name string, opts []Option) *mutex {
	m := &mutex{locker: l, one: [1]string{name}}
	m.names = m.one[:]
	m.configure(opts)
	return m
}

func (m *mutex) configure(opts []Option) {
	if m.cfg, m.err = m.locker.cfg, checkNames(m.names); m.err == nil && len(opts) > 0 {
		cfg := *m.cfg
		cfg.Place = config.Mutex
		m.cfg, m.err = &cfg, apply(&cfg, opts)
	}
}

func checkNames(names []string) error {
	switch {
	case len(names) == 0:
		return invalidf("the list of names is empty")
	case len(names) > config.MaxNames:
		return invalidf("%d names are above the limit of %d", len(names), config.MaxNames)
	}
	for _, name := range names {
		if name == "" {
			return invalidf("a name is empty")
		}
		if err := config.CheckText(name, config.MaxText); err != nil {
			return invalidf("a name is too long: %w", err)
		}
	}
	return nil
}

func (m *mutex) Name() string { return strings.Join(m.names, ",") }

func (m *mutex) RLocker() Mutex {
	reader := *m
	reader.shared = true
	return &reader
}

func (m *mutex) Lock(ctx context.Context) (*Lease, error) {
	return m.lock(ctx, m.cfg.MaxWait != 0)
}

func (m *mutex) TryLock(ctx context.Context) (*Lease, error) { return m.lock(ctx, false) }

// enter starts a call, which must end with Locker.calls.Done unless this fails.
func (m *mutex) enter() error {
	if m.err != nil {
		return m.err
	}
	return m.locker.enter()
}

func (m *mutex) lock(ctx context.Context, wait bool) (*Lease, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.locker.calls.Done()

	c := call{mutex: m, ctx: ctx, ticket: time.Now()}
	if wait && m.cfg.MaxWait > 0 {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(ctx, m.cfg.MaxWait)
		defer cancel()
	}
	lease, err := c.run(wait)
	m.locker.events.called(ctx, &c, lease, err)
	return lease, err
}
