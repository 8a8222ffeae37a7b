//go:build unix

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StartWithClock is Start for a server whose wall clock SetClock can step. It needs libfaketime, as Debian installs it.
func StartWithClock(t testing.TB, args ...string) *Server {
	t.Helper()
	var missing error
	found, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	if len(found) == 0 {
		missing = os.ErrNotExist
	}
	Need(t, "libfaketime", missing)

	s := prepare(t)
	s.skipOnKvrocks("a clock that can be stepped")
	s.env = []string{
		// libc comes second for its malloc: jemalloc reads the clock as it starts, and libfaketime allocates as it does.
		"LD_PRELOAD=" + found[0] + " libc.so.6",
		"FAKETIME_TIMESTAMP_FILE=" + s.clockFile(),
		"FAKETIME_NO_CACHE=1",
		"DONT_FAKE_MONOTONIC=1",
	}
	s.writeClock(0)
	return s.startWith(args)
}

func (s *Server) clockFile() string { return filepath.Join(s.dir, "clock") }

// SetClock puts the wall clock of a server from StartWithClock so far ahead of the true time.
func (s *Server) SetClock(ahead time.Duration) {
	s.t.Helper()
	require.NotEmpty(s.t, s.env, "the server was not started with StartWithClock")
	s.writeClock(ahead)
	Eventually(s.t, "the server to read its clock", func() bool { // Valkey does so only now and then
		return (time.Until(s.admin.Time(context.Background()).Val()) - ahead).Abs() < 200*time.Millisecond
	})
}

func (s *Server) writeClock(ahead time.Duration) {
	draft := s.clockFile() + ".new"
	require.NoError(s.t, os.WriteFile(draft, fmt.Appendf(nil, "%+.3f\n", ahead.Seconds()), 0o600))
	require.NoError(s.t, os.Rename(draft, s.clockFile()))
}
