package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/quorlock/quorlock"
)

// The shares of the TTL that are left of a lease when its command is stopped. A healthy lease never gets there.
const (
	termShare  = 4  // TERM
	killShare  = 10 // KILL
	guardShare = 20 // KILL from the guard, in case this process is suspended
)

// renewShare is the share of the TTL between two renewals. As the command is stopped early, the watchdog's third would
// leave too little time to ride out an outage, such as the death of a master's only replica.
const renewShare = 20

const (
	goneGrace     = 100 * time.Millisecond // from TERM to KILL when the lock is found gone
	leftoverGrace = 2 * time.Second        // from TERM to KILL for what a finished command leaves in its group
	longestNap    = 250 * time.Millisecond
	leftoverPoll  = 2 * time.Millisecond
)

var errFailing = fmt.Errorf("%w: it could not be renewed in time, so the command was stopped", quorlock.ErrLost)

// supervisor keeps a command's process group within a lease. It prints nothing, as a blocked stream must not delay a KILL.
type supervisor struct {
	group   *group
	lease   *quorlock.Lease
	ttl     time.Duration
	signals chan os.Signal

	until  time.Time // the end of the lease, as the guard knows it
	killAt time.Time // zero until the group has had its TERM
	loss   error     // why the command was stopped
}

// run returns once nothing in the group can run any more.
func (s *supervisor) run(cmd *exec.Cmd) error {
	// Linux sends the parent-death signal when the thread that started the command ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := s.lease.Err(); err != nil {
		return err
	}
	if err := s.group.start(cmd, s.signals); err != nil {
		return cannotRun(cmd.Args[0], err)
	}
	go s.renew()
	code := s.await()
	s.sweep()
	return cmp.Or[error](s.loss, exit{code: code})
}

// renew runs until the lease ends. Its failures show in the lease's validity.
func (s *supervisor) renew() {
	ctx := s.lease.Context(context.Background())
	for pause(ctx, s.ttl/renewShare) {
		_ = s.lease.Extend(ctx, 0)
	}
}

// await returns the command's exit code.
func (s *supervisor) await() int {
	done := s.lease.Done()
	for {
		nap := s.enforce()
		s.group.tend()
		select {
		case code := <-s.group.exited:
			if s.overdue() {
				s.loss = cmp.Or(s.loss, errFailing)
			}
			return code
		case sig := <-s.signals:
			s.group.signal(sig)
		case <-done:
			done = nil
		case <-time.After(nap):
		}
	}
}

// sweep ends what the command has left in its group, which would otherwise work on without the lock.
func (s *supervisor) sweep() {
	if s.group.empty() {
		return
	}
	s.stop(time.Now().Add(leftoverGrace))
	for ; !s.group.empty(); time.Sleep(leftoverPoll) {
		// A process that is stuck in the kernel, or not ours to kill, must not keep the lock for ever.
		if s.enforce(); time.Since(s.killAt) > leftoverGrace {
			return
		}
	}
}

// enforce sends the signals that are due, and returns how soon it must be called again.
func (s *supervisor) enforce() time.Duration {
	if err := s.lease.Err(); err != nil {
		s.loss = err
		s.stop(time.Now().Add(goneGrace))
	} else if until := s.lease.Until(); until.After(s.until) && !s.overdue() {
		s.until = until
		s.group.killAt(until.Add(-s.ttl / guardShare))
	}
	due := s.until.Add(-s.ttl / termShare)
	if !time.Now().Before(due) {
		s.loss = cmp.Or(s.loss, errFailing)
		s.stop(s.until.Add(-s.ttl / killShare))
	}
	if !s.killAt.IsZero() {
		due = s.killAt
	}
	nap := time.Until(due)
	if nap <= 0 && !s.killAt.IsZero() {
		s.group.kill()
		return longestNap
	}
	// The guard must hear of each renewal long before the previous term ends.
	return min(nap, s.ttl/killShare, longestNap)
}

// overdue reports whether the guard may have acted, as after this process was suspended. No renewal can undo that.
func (s *supervisor) overdue() bool {
	return !s.until.IsZero() && time.Until(s.until) < s.ttl/killShare
}

// stop sends TERM the first time, and brings the KILL forward to deadline.
func (s *supervisor) stop(deadline time.Time) {
	if s.killAt.IsZero() {
		s.group.terminate()
		s.killAt = deadline
	} else if deadline.Before(s.killAt) {
		s.killAt = deadline
	}
}
