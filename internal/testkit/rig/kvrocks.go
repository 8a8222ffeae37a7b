//go:build unix

package rig

import (
	"path/filepath"
	"strings"
)

// kvrocksData is the folder in which Kvrocks keeps its keys.
const kvrocksData = "db"

func (s *Server) isKvrocks() bool { return filepath.Base(s.program) == "kvrocks" }

func (s *Server) skipOnKvrocks(missing string) {
	s.t.Helper()
	if s.isKvrocks() {
		s.t.Skipf("not on Kvrocks: %s", missing)
	}
}

// kvrocksArgs returns the command line of Kvrocks, which has none of the settings that tests give Redis.
func (s *Server) kvrocksArgs(settings []string) []string {
	s.t.Helper()
	if len(settings) > 0 {
		s.skipOnKvrocks(strings.Join(settings, " "))
	}
	return []string{"--port", s.Port(), "--bind", "127.0.0.1", "--dir", s.dir, "--workers", "2"}
}
