// Quorlock is flock(1) for a fleet: it runs a command under a lock kept in Redis, lists and frees locks, and checks
// servers. See docs/cli.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorlock/quorlock"
)

// Exit codes, from sysexits.h and the shell.
const (
	exitFailure     = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus its number
)

// exit ends the program with a code, and with a message unless cause is nil.
type exit struct {
	code  int
	cause error
}

func (e exit) Error() string { return fmt.Sprintf("exit %d: %v", e.code, e.cause) }

func usagef(format string, args ...any) error { return exit{exitUsage, fmt.Errorf(format, args...)} }

func main() {
	silenceClients()
	if err := newRoot().Execute(); err != nil {
		e := exitFor(err)
		if e.cause != nil {
			say("%v", e.cause)
		}
		os.Exit(e.code)
	}
}

func exitFor(err error) exit {
	if e, ok := errors.AsType[exit](err); ok {
		return e
	}
	switch {
	case errors.Is(err, quorlock.ErrInvalid):
		return exit{exitUsage, err}
	case errors.Is(err, quorlock.ErrLost):
		return exit{exitLost, err}
	case errors.Is(err, quorlock.ErrUnavailable):
		return exit{exitUnavailable, err}
	}
	// The rest come from cobra, which quotes the argument that it did not understand.
	if text := err.Error(); strings.ContainsAny(text, "@") || strings.Contains(text, "://") {
		err = errors.New("a URL is in the wrong place, or after a misspelt flag: give servers with --redis")
	}
	return exit{exitUsage, fmt.Errorf("%w (see quorlock --help)", err)}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "quorlock",
		Short: "Run commands under locks kept in Redis",
		Long: `Run commands under locks kept in Redis.

Servers come from --redis or ` + serversVariable + `, separated by commas, semicolons or spaces.
One is used alone, several vote.

  host[:port]
  redis://[user:password@]host[:port][/db]
  redis+sentinel://host:port?master_name=NAME[&addr=host:port]
  redis+cluster://host:port[?addr=host:port]
  unix:///path

For TLS, write rediss instead of redis.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a command: run, status, list, unlock or doctor")
		},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	var d deployment
	d.addFlags(root.PersistentFlags())
	root.AddCommand(newRun(&d), newStatus(&d), newList(&d), newUnlock(&d), newDoctor(&d))
	root.AddCommand(platformCommands()...)
	return root
}
