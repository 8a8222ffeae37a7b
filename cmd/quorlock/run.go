package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorlock/quorlock"
)

const (
	fenceVariable = "QUORLOCK_FENCE"
	slotVariable  = "QUORLOCK_SLOT"
	defaultTTL    = 10 * time.Second
)

// runner is the run command.
type runner struct {
	*deployment
	nonblock, shared   bool
	wait, ttl, minHold duration
	busyCode           uint8
	slots              number
	holder, script     string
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
			name, argv, err := r.split(cmd, args)
			if err != nil {
				return err
			}
			return r.run(name, argv)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "do not wait for a holder")
	flags.VarP(&r.wait, "wait", "w", "wait at most this long, such as 10, 0.5 or 1m30s")
	flags.Uint8VarP(&r.busyCode, "conflict-exit-code", "E", exitBusy, "exit with `CODE` if the lock is busy")
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a read lock, which other readers can share")
	flags.BoolFuncP("exclusive", "x", "take a write lock, which is the default", func(value string) error {
		exclusive, err := strconv.ParseBool(value)
		r.shared = !exclusive
		return err
	})
	flags.StringVarP(&r.script, "command", "c", "", "run `TEXT` with the shell, in place of -- COMMAND")
	flags.Var(&r.slots, "slots", "let up to this many commands run at once, each with its slot in $"+slotVariable)
	flags.Var(&r.ttl, "ttl", "how long the lock outlasts a crash")
	flags.Var(&r.minHold, "min-hold", "keep the lock at least this long, even if the command ends sooner")
	flags.StringVar(&r.holder, "holder", "", "`TEXT` that status shows (default host:pid)")
	acceptFlockSpellings(flags)
	return cmd
}

// acceptFlockSpellings adds flock(1)'s other names for the flags, which help leaves out.
func acceptFlockSpellings(flags *pflag.FlagSet) {
	synonyms := map[string]string{"timeout": "wait", "nb": "nonblock", "nonblocking": "nonblock"}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(synonyms[name], name))
	})
	flags.AddFlag(&pflag.Flag{Name: "e", Shorthand: "e", Value: flags.Lookup("exclusive").Value, NoOptDefVal: "true", Hidden: true})
	// flock's -o keeps the lock's file from the command, which never has one here.
	flags.BoolP("close", "o", false, "")
	flags.Lookup("close").Hidden = true
}

// split returns the lock's name and the command to run.
func (r *runner) split(cmd *cobra.Command, args []string) (name string, argv []string, err error) {
	switch dash, scripted := cmd.ArgsLenAtDash(), cmd.Flags().Changed("command"); {
	case scripted && len(args) == 1:
		return args[0], shell(r.script), nil
	case scripted:
		return "", nil, usagef("usage: quorlock run [flags] NAME -c 'TEXT', with all of the command in one argument")
	case dash == 1 && len(args) > 1:
		return args[0], args[1:], nil
	case dash == 0 && len(args) > 2 && args[1] == "--": // for a NAME that starts with a dash
		return args[0], args[2:], nil
	}
	return "", nil, usagef("usage: quorlock %s", cmd.Use)
}

// shell returns the command that runs script.
func shell(script string) []string {
	if runtime.GOOS == "windows" {
		return []string{cmp.Or(os.Getenv("ComSpec"), "cmd.exe"), "/C", script}
	}
	return []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", script}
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
	if err := r.checkText("NAME", name); err != nil {
		return err
	}
	if r.shared && r.slots.given {
		return usagef("--shared admits any number of commands and --slots a limited one: give one of them")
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
