package proxy_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

func link(t *testing.T, server *miniredis.Miniredis) *proxy.Proxy {
	t.Parallel()
	p, err := proxy.New(server.Addr())
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// connect returns a connection that has made one round trip.
func connect(t *testing.T, p *proxy.Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, ask(conn, time.Minute, "ping"))
	return conn
}

func ask(conn net.Conn, timeout time.Duration, words ...string) error {
	request := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write(request); err != nil {
		return err
	}
	_, err := bufio.NewReader(conn).ReadString('\n')
	return err
}

func TestAForgottenConnectionIsSilentAtBothEnds(t *testing.T) {
	server := miniredis.RunT(t)
	p := link(t, server)
	old := connect(t, p)
	p.ForgetOpen()
	assert.ErrorIs(t, ask(old, 50*time.Millisecond, "ping"), os.ErrDeadlineExceeded)

	connect(t, p)
	require.NoError(t, old.Close())
	require.Eventually(t, func() bool { return p.Connections() == 1 }, time.Minute, time.Millisecond)
	assert.Equal(t, 2, server.CurrentConnectionCount())
	assert.Equal(t, 2, p.RoundTrips())
}

func TestOnlyASubscribedConnectionIsForgotten(t *testing.T) {
	p := link(t, miniredis.RunT(t))
	plain, subscribed := connect(t, p), connect(t, p)
	require.NoError(t, ask(subscribed, time.Minute, "subscribe", "news"))
	p.ForgetSubscribed()
	assert.NoError(t, ask(plain, time.Minute, "ping"))
	assert.ErrorIs(t, ask(subscribed, 50*time.Millisecond, "ping"), os.ErrDeadlineExceeded)
}

func TestAMoveLeavesOpenConnectionsWhereTheyAre(t *testing.T) {
	first, second := miniredis.RunT(t), miniredis.RunT(t)
	p := link(t, first)
	old := connect(t, p)
	p.Move(second.Addr())
	require.NoError(t, ask(old, time.Minute, "set", "old", "1"))
	require.NoError(t, ask(connect(t, p), time.Minute, "set", "new", "1"))
	assert.Equal(t, []string{"old"}, first.Keys())
	assert.Equal(t, []string{"new"}, second.Keys())
}

func TestAHandshakeIsDelayed(t *testing.T) {
	p := link(t, miniredis.RunT(t))
	p.DelayHandshake(50 * time.Millisecond)
	start := time.Now()
	connect(t, p)
	assert.GreaterOrEqual(t, time.Since(start), 50*time.Millisecond)
}
