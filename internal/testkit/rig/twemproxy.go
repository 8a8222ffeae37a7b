//go:build unix

package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/gateway"
)

// Twemproxy starts twemproxy in front of shards. It hangs up on HELLO, so its Admin is of no use.
func Twemproxy(t testing.TB, shards ...*Server) *Server {
	t.Helper()
	program, err := exec.LookPath("nutcracker")
	if err != nil {
		program = Program(t, "/usr/sbin/nutcracker")
	}
	s := prepareProgram(t, program)
	config := fmt.Appendf(nil, "locks:\n  listen: %s\n  redis: true\n  hash: murmur\n  distribution: modula\n  servers:\n", s.Addr())
	for _, shard := range shards {
		config = fmt.Appendf(config, "  - %s:1\n", shard.Addr())
	}
	file := filepath.Join(s.dir, "nutcracker.yml")
	require.NoError(t, os.WriteFile(file, config, 0o600))
	s.args = []string{"--conf-file", file, "--output", s.logFile(), "--stats-addr", "127.0.0.1", "--stats-port", strconv.Itoa(FreePort(t))}
	s.start()
	return s
}

// ClientsWithoutHello returns a client for each address, on whose connections a Locker sends no HELLO.
func ClientsWithoutHello(t testing.TB, addrs ...string) []redis.UniversalClient {
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		clients = append(clients, Closing(t, redis.NewClient(&redis.Options{Addr: addr, Protocol: 2})))
	}
	return clients
}

// BehindTwemproxy returns a fleet whose only node is twemproxy, in front of two servers.
func BehindTwemproxy(t testing.TB) *Fleet {
	t.Helper()
	NeedGoRedis(t)
	shards := Real(t, 2).Servers
	proxy := Twemproxy(t, shards...)
	// A gateway that shards refuses go-redis's HELLO without hanging up.
	admin := Gateway(t, gateway.Options{}, proxy, proxy)
	return &Fleet{t: t, Nodes: []Node{proxy}, Admins: Clients(t, admin.Addr()), Shards: shards}
}
