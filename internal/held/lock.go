package held

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/vote"
	"github.com/quorlock/quorlock/watchdog"
)

// Lock is one name that this process has in Redis. It outlives its first lease if that has nested ones, if other
// readers share it, or if it is handed to the next local caller.
type Lock struct {
	keeper *Keeper
	name   string
	spec   *Spec // of its first lease; later ones have equal terms
	claim  *vote.Claim
	watch  *watchdog.Watch     // has the end of the validity
	gone   func(released bool) // see Grant.Gone

	mu        sync.Mutex // guards the fields below, and the state of its Refs
	cause     error      // why it has ended; nil while it is held
	ttl       time.Duration
	fault     error // why the last renewal failed
	bounds    *bounds
	drawn     Drawn     // with the lock, until a lease takes it
	refs      *Ref      // the first of the outermost Refs
	inUse     bool      // a lease has opened on it, and not all Refs have left since
	extended  bool      // Extend has asked for another TTL, so that it does not have the next caller's terms
	successor Successor // nil if it goes back to Redis
}

// Successor is the local callers that wait for a Lock.
type Successor interface {
	// Take says that the Lock's holder is done. If fit, the Successor may Attach the next one, and reports whether it has.
	Take(fit bool) bool
}

// Grant is a vote that has won.
type Grant struct {
	Claim *vote.Claim
	Sent  time.Time     // when the vote was sent, from which the validity counts
	TTL   time.Duration // of the first term
	// Keep and Limit are the ends of a MinHold and a MaxHold that began in another process, or zero.
	Keep, Limit time.Time
	// Fence is what the vote has drawn, if anything.
	Fence Drawn
	// Gone, if set, is called when the Lock has ended and its release, if any, has been sent.
	Gone func(released bool)
}

// Hold starts to keep a granted name, with r as its first Ref. It returns ErrClosed once the Locker is shutting down.
func (r *Ref) Hold(name string, g Grant) (*Lock, error) {
	keeper, spec := r.lease.keeper, r.lease.spec
	if _, ok := keeper.locks.Start(); !ok {
		return nil, errs.ErrClosed
	}
	k := &Lock{keeper: keeper, name: name, spec: spec, claim: g.Claim, gone: g.Gone, drawn: g.Fence}
	k.bounds = newBounds(g.Keep, g.Limit)
	if err := k.start(r, g); err != nil {
		keeper.locks.Done()
		return nil, err
	}
	k.claim.Hold()
	return k, nil
}

func (k *Lock) start(r *Ref, g Grant) error {
	k.mu.Lock() // the watchdog may call at once
	defer k.mu.Unlock()
	watch, err := k.keeper.dog.Watch(k, k.term(g.Sent, g.TTL))
	if err != nil {
		return errs.ErrClosed
	}
	k.watch = watch
	k.ttl = k.cfg().TTL
	k.keeper.load.Add(k.load())
	r.link(k, nil)
	return nil
}

// Attach makes r an outermost Ref: that of a further reader, or of the next writer.
func (k *Lock) Attach(r *Ref) {
	k.mu.Lock()
	defer k.mu.Unlock()
	r.link(k, nil)
}

// SetSuccessor says who is asked before the Lock goes back to Redis.
func (k *Lock) SetSuccessor(s Successor) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.successor = s
}

// FullUntil is the last moment at which the Lock has enough validity left to start a lease.
func (k *Lock) FullUntil() time.Time { return k.until().Add(-k.cfg().FullEnough(k.cfg().TTL)) }

func (k *Lock) cfg() *config.Config { return k.spec.Config }

func (k *Lock) until() time.Time { return k.watch.Until() }

func (k *Lock) err() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cause
}

// setTTL needs mu.
func (k *Lock) setTTL(ttl time.Duration) {
	before := k.load()
	k.ttl = ttl
	k.keeper.load.Add(k.load() - before)
}

// load is what the Lock counts for in the Keeper. It needs mu.
func (k *Lock) load() int64 { return k.keeper.loadOf(k.cfg(), k.ttl) }

// end is the only way in which a Lock ends. It needs mu, and returns false if the Lock had ended already. Otherwise the
// caller must unlock mu, call retire, and settle the leases that were still using the Lock.
func (k *Lock) end(cause error) (ended []*Lease, first bool) {
	if k.cause != nil {
		return nil, false
	}
	k.cause = cause
	k.watch.Stop()
	k.keeper.load.Add(-k.load())
	for r := range below(k.refs) {
		r.reportEnd(context.Background()).Finish(event.Lost, cause)
		if r.isOpen() && r.lease.cause.CompareAndSwap(nil, &k.cause) {
			ended = append(ended, r.lease)
		}
	}
	return ended, true
}

// retire tells those who wait for a Lock that has ended.
func (k *Lock) retire(released bool) {
	if k.gone != nil {
		k.gone(released)
	}
	k.keeper.locks.Done()
}

// fail ends the Lock as lost or closed, and returns the leases to settle. The key is left to Unlock or to expiry, as the
// work may still be running.
func (k *Lock) fail(cause error) []*Lease {
	k.mu.Lock()
	ended, first := k.end(cause)
	keep := k.bounds.keep()
	k.mu.Unlock()
	if !first {
		return nil
	}
	// After Close the validity stands, so a late grant must not be taken for a stray and released.
	if !errors.Is(cause, errs.ErrClosed) {
		k.claim.Forget(keep)
	}
	k.retire(false)
	return ended
}

// Ended implements watchdog.Target.
func (k *Lock) Ended(cause error) {
	if errors.Is(cause, watchdog.ErrClosed) {
		settle(k.fail(errs.ErrClosed)...)
	} else {
		k.expire()
	}
}

// expire ends a Lock whose validity is over, and says why it was not renewed.
func (k *Lock) expire() {
	k.mu.Lock()
	cause := errs.ErrExpired
	switch {
	case !k.bounds.limit().IsZero() && clock.Passed(k.bounds.limit(), time.Now()):
		cause = errs.ErrMaxHold
	case k.fault != nil:
		// As text only: a loss must not match ErrUnavailable.
		cause = fmt.Errorf("%w (%s)", errs.ErrExpired, k.fault.Error())
	}
	k.mu.Unlock()
	settle(k.fail(cause)...)
}
