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

	"golang.org/x/term"

	"github.com/quorlock/quorlock"
)

const (
	// A wait is explained once it has lasted explainAfter.
	explainAfter = 200 * time.Millisecond
	// A wait without a limit ends if the servers have not answered by firstContact, as the address may be wrong.
	firstContact = 3 * time.Second
)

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

func (r *runner) lock(ctx context.Context, locker *quorlock.Locker, name string) (*quorlock.Lease, []string, error) {
	// An inherited fence belongs to another lock.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, fenceVariable+"=") })
	if r.shared {
		lease, err := locker.RWMutex(name).RLocker().Lock(ctx)
		return lease, env, err
	}
	lease, err := locker.Mutex(name).Lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A migrating slot gives no fence. Giving up would spend --min-hold, so that no replica ran the command.
	fence, err := lease.Fence(ctx)
	for end := time.Now().Add(r.ttl.Duration); err != nil && strings.Contains(err.Error(), "TRYAGAIN") && time.Now().Before(end); {
		fence, err = lease.Fence(ctx)
	}
	return lease, append(env, fenceVariable+"="+strconv.FormatInt(fence, 10)), err
}

// explainWait tells a user at a terminal who holds the lock. It returns an error if the wait should end.
func (r *runner) explainWait(ctx context.Context, locker *quorlock.Locker, name string) error {
	if r.nonblock {
		return nil
	}
	quiet := !term.IsTerminal(int(os.Stderr.Fd()))
	for start := time.Now(); ; quiet = true {
		if !pause(ctx, explainAfter) {
			return nil
		}
		status, err := locker.Inspect(ctx, name)
		switch {
		case ctx.Err() != nil || quiet:
		case err != nil:
			say("waiting for %q: %s", name, plain(err))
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
