//go:build unix

package goredisdriver_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestProtocol2WorksThroughTwemproxy(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("nutcracker")
	if err != nil {
		program = rig.Program(t, "/usr/sbin/nutcracker")
	}
	server := rig.Start(t, "--requirepass", "secret")
	addr, config := "127.0.0.1:"+strconv.Itoa(rig.FreePort(t)), filepath.Join(t.TempDir(), "proxy.yml")
	const pool = "pool:\n  listen: %s\n  redis: true\n  redis_auth: secret\n  servers:\n    - %s:1\n"
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, pool, addr, server.Addr()), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	proxy := exec.CommandContext(ctx, program, "-c", config, "-a", "127.0.0.1", "-s", strconv.Itoa(rig.FreePort(t)))
	require.NoError(t, proxy.Start())
	t.Cleanup(func() {
		stop()
		_ = proxy.Wait()
	})
	rig.Eventually(t, "the proxy", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})

	conn := drivertest.Dial(t, nodeOf(t, redis.NewClient(&redis.Options{Addr: addr, Password: "secret", Protocol: 2})))
	assert.Equal(t, "v", drivertest.Do(t, conn, "set k v", "eval return(redis.call('get',KEYS[1])) 1 k")[1].Text)

	_, err = nodeOf(t, redis.NewClient(&redis.Options{Addr: addr, Password: "secret"})).Dial(t.Context())
	assert.Error(t, err, "it hangs up on HELLO")
}
