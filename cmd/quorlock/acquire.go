package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/quorlock/quorlock"
)

const (
	// A wait is explained once it has lasted explainAfter.
	explainAfter = 200 * time.Millisecond
	// A wait without a limit ends if the servers have not answered by firstContact, as the address may be wrong.
	firstContact = 3 * time.Second
)

// slotSeparator comes between a semaphore's name and the number of a slot.
const slotSeparator = "#"

// acquire returns the lease and the command's environment. A lease needs unlocking even if it comes with an error.
func (r *runner) acquire(locker *quorlock.Locker, name string, signals <-chan os.Signal) (*quorlock.Lease, []string, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	var watchers sync.WaitGroup
	var interrupted os.Signal
	watchers.Go(func() {
		select {
		case interrupted = <-signals:
			cancel(nil)
		case <-ctx.Done():
		}
	})
	watchers.Go(func() {
		if err := r.explainWait(ctx, locker, name); err != nil {
			cancel(err)
		}
	})
	lease, env, err := r.lock(ctx, locker, name)
	cancel(nil)
	watchers.Wait()

	switch cause := context.Cause(ctx); {
	case interrupted != nil:
		err = exit{code: exitSignal + int(interrupted.(syscall.Signal))}
	case errors.Is(err, quorlock.ErrLocked) && r.busyCode == 0:
		err = exit{} // in silence, or cron would send mail from every replica
	case errors.Is(err, quorlock.ErrLocked):
		err = exit{int(r.busyCode), fmt.Errorf("%q is busy", name)}
	case err != nil && errors.Is(cause, quorlock.ErrUnavailable):
		err = cause
	}
	return lease, env, err
}

func (r *runner) mutex(locker *quorlock.Locker, name string) quorlock.Mutex {
	switch {
	case r.shared:
		return locker.RWMutex(name).RLocker()
	case r.slots.given:
		return locker.Semaphore(name, r.slots.value, quorlock.WithFence(true))
	}
	return locker.Mutex(name, quorlock.WithFence(true))
}

func (r *runner) lock(ctx context.Context, locker *quorlock.Locker, name string) (*quorlock.Lease, []string, error) {
	// An inherited fence or slot belongs to another lock.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, fenceVariable+"=") || strings.HasPrefix(v, slotVariable+"=")
	})
	mutex := r.mutex(locker, name)
	lease, err := mutex.Lock(ctx)
	// A cluster slot that is migrating gives no fence. If -n gave up at once, no replica would run the command.
	for end := time.Now().Add(r.ttl.Duration); migrating(err) && ctx.Err() == nil && time.Now().Before(end); {
		lease, err = mutex.Lock(ctx)
	}
	if err != nil || r.shared {
		return lease, env, err
	}
	if r.slots.given {
		env = append(env, slotVariable+"="+strings.TrimPrefix(lease.Name(), name+slotSeparator))
	}
	fence, err := lease.Fence(ctx)
	return lease, append(env, fenceVariable+"="+strconv.FormatInt(fence, 10)), err
}

// migrating reports whether a Lock with no time to wait has failed on a cluster slot that is moving.
func migrating(err error) bool {
	node, ok := errors.AsType[*quorlock.NodeError](err)
	return ok && strings.Contains(node.Err.Error(), "TRYAGAIN") && !errors.Is(err, context.DeadlineExceeded)
}

// explainWait tells a user at a terminal who holds the lock. It returns an error if the wait should end.
func (r *runner) explainWait(ctx context.Context, locker *quorlock.Locker, name string) error {
	if r.nonblock {
		return nil
	}
	quiet := !onTerminal(os.Stderr)
	for start := time.Now(); ; quiet = true {
		if !pause(ctx, explainAfter) {
			return nil
		}
		status, err := locker.Inspect(ctx, name)
		switch {
		case ctx.Err() != nil || quiet:
		case err != nil:
			say("waiting for %q: %s", name, plain(err))
		case r.slots.given:
			say("waiting for a slot of %q", name)
		case status.Held:
			say("waiting for %q, %s", name, heldBy(status))
		default:
			say("waiting for %q, which nobody holds: see quorlock doctor if this lasts", name)
		}
		if err == nil || r.wait.given {
			return nil
		}
		if time.Since(start) > firstContact {
			return err
		}
	}
}

// pause waits for d, and returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
