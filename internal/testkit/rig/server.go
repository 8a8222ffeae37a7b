//go:build unix

// Package rig starts real Redis servers for tests and benchmarks, and breaks them.
//
// QUORLOCK_TEST_SERVER names the server program, by default redis-server. Where it is missing, tests skip, unless CI is
// set. It may be Kvrocks: tests then skip where they set up something that only Redis has.
package rig

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Patience bounds every wait for something that should happen soon. A failover on the default settings takes half of it.
const Patience = 36 * time.Second

// go-redis logs every failed dial.
func init() { redis.SetLogger(quietLog{}) }

type quietLog struct{}

func (quietLog) Printf(context.Context, string, ...any) {}

// Server is a Redis process that ends with its test.
type Server struct {
	t       testing.TB
	program string
	args    []string // all of its command line
	env     []string // added to the test's own
	dir     string
	port    int
	process *exec.Cmd // nil while it is stopped
	admin   *redis.Client
}

// Start starts a server without persistence on a free loopback port. args are added to its command line.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return prepare(t).startWith(args)
}

func (s *Server) startWith(args []string) *Server {
	s.t.Helper()
	if s.isKvrocks() {
		s.args = s.kvrocksArgs(args)
	} else {
		s.args = slices.Concat([]string{"--save", "", "--repl-diskless-sync-delay", "0"}, args, s.placeArgs())
	}
	s.start()
	return s
}

// placeArgs tell Redis where to listen and to write.
func (s *Server) placeArgs() []string {
	return []string{"--port", s.Port(), "--bind", "127.0.0.1", "--dir", s.dir, "--logfile", s.logFile()}
}

func (s *Server) logFile() string { return filepath.Join(s.dir, "log") }

func prepare(t testing.TB) *Server {
	t.Helper()
	return prepareProgram(t, Program(t, cmp.Or(os.Getenv("QUORLOCK_TEST_SERVER"), "redis-server")))
}

func prepareProgram(t testing.TB, program string) *Server {
	t.Helper()
	s := &Server{t: t, program: program, dir: t.TempDir(), port: FreePort(t)}
	options := &redis.Options{Addr: s.Addr(), PoolSize: 1000}
	// Newer versions of go-redis try a refused port for 400 ms.
	if tries := reflect.ValueOf(options).Elem().FieldByName("DialerRetries"); tries.IsValid() {
		tries.SetInt(1)
	}
	s.admin = redis.NewClient(options)
	t.Cleanup(func() {
		s.Kill()
		_ = s.admin.Close()
	})
	return s
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Need(t, name, err)
	return path
}

// Need skips the test if err says that it lacks what it needs. In CI, it fails the test.
func Need(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this test needs %s: %v", what, err)
	}
	require.NoError(t, err, "this test needs %s, and must run in CI", what)
}

// FreePort reserves a loopback port until the test ends. It is below the range that outgoing connections use, so that a
// server can restart on it, and so is its cluster bus, 10000 higher. Holding the UDP port keeps other tests off it.
func FreePort(t testing.TB) int {
	t.Helper()
	free := func(port int) bool {
		l, err := net.Listen("tcp", loopback(port))
		return err == nil && l.Close() == nil
	}
	for range 1000 {
		port := 11000 + rand.N(9000)
		reservation, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if free(port) && free(port+10000) {
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func (s *Server) start() {
	s.t.Helper()
	s.process = exec.Command(s.program, s.args...)
	s.process.Env = append(os.Environ(), s.env...)
	s.process.SysProcAttr = dieWithParent()
	require.NoError(s.t, s.process.Start())
	for deadline := time.Now().Add(Patience); !s.answers(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(s.logFile())
			s.t.Fatalf("the server did not start:\n%s", text)
		}
	}
}

func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr())
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	var reply string
	_, _ = fmt.Fprint(conn, "*1\r\n$4\r\nPING\r\n")
	_, _ = fmt.Fscan(conn, &reply)
	return reply == "+PONG" || reply == "-NOAUTH"
}

// Addr returns the server's host:port.
func (s *Server) Addr() string { return loopback(s.port) }

// Port returns the server's port.
func (s *Server) Port() string { return strconv.Itoa(s.port) }

// Admin returns a client with a direct connection.
func (s *Server) Admin() *redis.Client { return s.admin }

// Do runs a command that must succeed, and returns its reply as text.
func (s *Server) Do(args ...any) string {
	s.t.Helper()
	reply, err := s.admin.Do(context.Background(), args...).Result()
	if err != nil {
		s.skipOnKvrocks(fmt.Sprintf("%v: %v", args[0], err))
	}
	require.NoError(s.t, err, "%v", args)
	return fmt.Sprint(reply)
}

// Run is Do for a command that is written as one line.
func (s *Server) Run(line string) string {
	s.t.Helper()
	var args []any
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	return s.Do(args...)
}

// Info returns one field of INFO, or "" if the server does not answer or has no such field.
func (s *Server) Info(field string) string {
	_, rest, _ := strings.Cut(s.admin.Info(context.Background(), "all").Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Kill ends the process without warning.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart kills the server if it runs, and starts it without data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	for _, data := range []string{"dump.rdb", kvrocksData} {
		require.NoError(s.t, os.RemoveAll(filepath.Join(s.dir, data)))
	}
	s.start()
}

// Snapshot saves the data for Restore.
func (s *Server) Snapshot() {
	s.t.Helper()
	// SAVE is refused until the one for a new replica has ended.
	Eventually(s.t, "no save in progress", func() bool { return s.Info("rdb_bgsave_in_progress") != "1" })
	s.Do("save")
}

// Restore kills the server if it runs, and starts it from its last snapshot.
func (s *Server) Restore() {
	s.t.Helper()
	s.Kill()
	s.start()
}

// Flush deletes all keys.
func (s *Server) Flush() { s.t.Helper(); s.Do("flushall") }

// Freeze stops the process. What is sent to it runs at Thaw.
func (s *Server) Freeze() {
	s.t.Helper()
	require.NoError(s.t, s.process.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(s.process.Process.Pid, &status, syscall.WUNTRACED, nil)
	require.NoError(s.t, err)
}

// Thaw undoes Freeze.
func (s *Server) Thaw() {
	s.t.Helper()
	require.NoError(s.t, s.process.Process.Signal(syscall.SIGCONT))
}

// Eventually waits for a condition, and fails the test after Patience. It runs the condition on the test's goroutine.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(3 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting for: %s", what)
	}
}

// Widen makes TestMain run more tests at once than there are CPUs, as they mostly wait. -parallel overrides it.
func Widen() { _ = flag.Set("test.parallel", "12") }
