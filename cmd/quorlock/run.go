package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorlock/quorlock"
)

const (
	fenceVariable = "QUORLOCK_FENCE"
	defaultTTL    = 10 * time.Second

	// A wait is explained once it has lasted explainAfter.
	explainAfter = 200 * time.Millisecond
	// A wait without a limit ends if the servers have not answered by firstContact, as the address may be wrong.
	firstContact = 3 * time.Second
)

// runner is the run command.
type runner struct {
	*deployment
	nonblock, shared   bool
	wait, ttl, minHold duration
	busyCode           uint8
	holder             string
}

func newRun(d *deployment) *cobra.Command {
	r := &runner{deployment: d, ttl: duration{Duration: defaultTTL}}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND [ARG...]",
		Short: "Hold a lock while a command runs",
		Long: `Hold and renew the lock NAME while COMMAND runs, with no shell and with ` + fenceVariable + ` set.
If the lock cannot be kept, the command's process group gets TERM and then KILL.

The exit code is the command's own or 128 + its signal, or else: 64 usage, 69 Redis unavailable,
75 busy, 76 lock lost, 126 cannot run, 127 not found.`,
		Example: "  quorlock run -n -E 0 --min-hold 30s report -- ./report.sh",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash == 1 && len(args) > 1:
				return r.run(args[0], args[1:])
			case dash == 0 && len(args) > 2 && args[1] == "--": // for a NAME that starts with a dash
				return r.run(args[0], args[2:])
			}
			return usagef("usage: quorlock %s", cmd.Use)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "do not wait for a holder")
	flags.VarP(&r.wait, "wait", "w", "wait at most this long, such as 10, 0.5 or 1m30s")
	flags.Uint8VarP(&r.busyCode, "conflict-exit-code", "E", exitBusy, "exit with `CODE` if the lock is busy")
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a read lock, which other readers can share")
	flags.Var(&r.ttl, "ttl", "how long the lock outlasts a crash")
	flags.Var(&r.minHold, "min-hold", "keep the lock at least this long, even if the command ends sooner")
	flags.StringVar(&r.holder, "holder", "", "`TEXT` that status shows (default host:pid)")
	flags.Var(&d.quarantine, "quarantine", "how long a quorum distrusts a restarted node (default the TTL)")
	return cmd
}

func (r *runner) options() []quorlock.Option {
	opts := []quorlock.Option{quorlock.WithTTL(r.ttl.Duration), quorlock.WithMinHold(r.minHold.Duration)}
	if r.nonblock {
		opts = append(opts, quorlock.WithMaxWait(0))
	} else if r.wait.given {
		opts = append(opts, quorlock.WithMaxWait(r.wait.Duration))
	}
	if r.holder != "" {
		opts = append(opts, quorlock.WithHolder(r.holder))
	}
	return opts
}

func (r *runner) run(name string, argv []string) error {
	if err := checkName(name); err != nil {
		return err
	}
	locker, err := r.open(r.options()...)
	if err != nil {
		return err
	}
	defer locker.Close()

	// What can fail without the lock comes first, so that it does not spend --min-hold.
	path, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // as in a shell, PATH may name the current directory
		return cannotRun(argv[0], err)
	}
	group, err := newGroup()
	if err != nil {
		return exit{exitCannotRun, fmt.Errorf("cannot supervise a command: %w", err)}
	}
	defer group.close()

	signals := make(chan os.Signal, 16)
	for _, sig := range forwarded {
		if !signal.Ignored(sig) { // under nohup, the command must inherit that
			signal.Notify(signals, sig)
		}
	}
	lease, env, err := r.acquire(locker, name, signals)
	if err == nil {
		s := supervisor{group: group, lease: lease, ttl: r.ttl.Duration, signals: signals}
		err = s.run(&exec.Cmd{Path: path, Args: argv, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	}
	if lease == nil {
		return err
	}
	switch released := lease.Unlock(context.Background()); {
	case errors.Is(err, errFailing) && errors.Is(released, quorlock.ErrUnavailable):
		return fmt.Errorf("%w (%s)", err, plain(released)) // most likely why renewal failed too
	case errors.Is(err, quorlock.ErrLost):
	case errors.Is(released, quorlock.ErrLost):
		return released
	case released != nil:
		say("the release is unconfirmed, so the lock may stay until it expires: %s", plain(released))
	}
	return err
}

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
	fence, err := lease.Fence(ctx)
	return lease, append(env, fenceVariable+"="+strconv.FormatInt(fence, 10)), err
}

// explainWait tells a user at a terminal who holds the lock. It returns an error if the wait should end.
func (r *runner) explainWait(ctx context.Context, locker *quorlock.Locker, name string) error {
	if r.nonblock {
		return nil
	}
	quiet := !term.IsTerminal(int(os.Stderr.Fd()))
	for start := time.Now(); ; quiet = true {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(explainAfter):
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

func cannotRun(command string, err error) error {
	code := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = exitNotFound
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err) // the outer errors only repeat the name
	}
	return exit{code, fmt.Errorf("cannot run %q: %w", command, err)}
}
