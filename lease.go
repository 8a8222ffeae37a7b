package quorlock

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorlock/quorlock/watchdog"
)

// Lease is one acquisition of a lock. It is safe for concurrent use.
//
// It ends when it is unlocked or lost, or its Locker closes. Cancelling a context neither releases it nor stops its
// renewal, as the holder may still be cleaning up.
type Lease struct {
	mutex *mutex
	grips []grip // one for each of the mutex's names
	one   [1]grip

	mu       sync.Mutex // guards the fields below
	err      error
	loss     error     // ErrLost, even if only Unlock found out
	until    time.Time // fixed once err is set
	unlocked bool
	done     chan struct{}
	contexts map[*leaseContext]struct{}
	fence    *fence
}

func newLease(m *mutex) *Lease {
	l := &Lease{mutex: m}
	if l.grips = l.one[:]; len(m.names) > 1 {
		l.grips = make([]grip, len(m.names))
	}
	for i := range l.grips {
		l.grips[i].lease = l
	}
	return l
}

// open starts the lease. It returns false if one of its holds is over already.
func (l *Lease) open() bool {
	now := time.Now()
	for i := range l.grips {
		if !l.grips[i].open(now) {
			for j := range i {
				l.grips[j].retract()
			}
			return false
		}
	}
	return true
}

func (l *Lease) grip(name string) *grip {
	if i, ok := slices.BinarySearch(l.mutex.names, name); ok {
		return &l.grips[i]
	}
	return nil
}

// Until returns the end of the lease's validity, which renewal moves on. Nobody else can acquire before it, unless the
// key is removed. Once the lease is unlocked or lost, it is no later than that moment.
func (l *Lease) Until() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.until
	}
	return l.validity()
}

func (l *Lease) validity() time.Time {
	until := l.grips[0].hold.until()
	for i := 1; i < len(l.grips); i++ {
		until = earlier(until, l.grips[i].hold.until())
	}
	return until
}

// Done returns a channel that is closed when the lease ends. Expiry is signalled from a local deadline, before anyone
// else can acquire, whether or not Redis answers. The removal of the key is noticed at the next renewal.
func (l *Lease) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done == nil {
		l.done = make(chan struct{})
		if l.err != nil {
			close(l.done)
		}
	}
	return l.done
}

// Err returns nil while the lease is valid, and then for good an error that matches [ErrReleased], [ErrLost] or
// [ErrClosed]. It reads the clock, so it is right even just after the process was paused.
func (l *Lease) Err() error {
	if err := l.cause(); err != nil {
		return err
	}
	for i := range l.grips {
		if h := l.grips[i].hold; time.Until(h.until()) <= 0 {
			h.Ended(watchdog.ErrExpired)
			// Another goroutine may be half way through ending the hold.
			l.end(h.cause())
		}
		// An outer lease ends first, and its context may have told the caller already.
		for p := l.grips[i].parent; p != nil; p = p.parent {
			if err := p.lease.cause(); err != nil && !errors.Is(err, ErrReleased) {
				l.end(err)
			}
		}
	}
	return l.cause()
}

func (l *Lease) cause() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *Lease) lost() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.loss
}

// end ends the lease with err, unless it has ended already.
func (l *Lease) end(err error) { l.finish(err, !errors.Is(err, ErrClosed)) }

// finish is end, with a choice of whether the validity ends too.
func (l *Lease) finish(err error, cutValidity bool) {
	lost := errors.Is(err, ErrLost)
	l.mu.Lock()
	if l.err != nil {
		l.mu.Unlock()
		return
	}
	if l.err, l.until = err, l.validity(); cutValidity {
		l.until = earlier(l.until, time.Now())
	}
	if lost {
		l.loss = err
	}
	// Contexts first, so that whoever sees Done closed finds them cancelled.
	for c := range l.contexts {
		c.end(err)
	}
	l.contexts = nil
	if l.done != nil {
		close(l.done)
	}
	l.mu.Unlock()

	if lost {
		l.loseAll(err)
	}
}

// loseAll ends every hold that the lease took itself: losing one name loses all.
func (l *Lease) loseAll(err error) {
	for i := range l.grips {
		if g := &l.grips[i]; g.parent == nil {
			g.hold.end(err)
		}
	}
}

// retire reports whether this is the lease's first Unlock or Detach.
func (l *Lease) retire() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !l.unlocked
	l.unlocked = true
	return first
}

func (l *Lease) setLoss(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loss == nil {
		l.loss = err
	}
}
