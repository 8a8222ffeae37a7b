//go:build unix

package gateway_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/gateway"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func connect(s rig.Story, g *gateway.Gateway) *redis.Client {
	return rig.Closing(s, redis.NewClient(&redis.Options{Addr: g.Addr(), PoolSize: 1, MaxRetries: -1}))
}

func TestAScriptRunsOnTheShardOfItsFirstKey(t *testing.T) {
	s := rig.NewStory(t)
	shards := rig.Real(s, 2).Servers
	g := rig.Gateway(s, gateway.Options{}, shards...)
	client := connect(s, g)
	for i := range 8 {
		first, second := fmt.Sprint("first", i), fmt.Sprint("second", i)
		require.NoError(s, client.Eval(s.Ctx, `return redis.call('SET', KEYS[2], 1)`, []string{first, second}).Err())
		assert.Equal(s, "1", shards[g.Shard(first)].Do("exists", second))
	}
	assert.NotEqual(s, "0", shards[0].Do("dbsize"))
	assert.NotEqual(s, "0", shards[1].Do("dbsize"))
	assert.ErrorContains(s, client.Info(s.Ctx).Err(), "unknown command")
}

func TestAConnectionOutlivesAFailover(t *testing.T) {
	s := rig.NewStory(t)
	first, second := rig.Start(s), rig.Start(s)
	g := rig.Gateway(s, gateway.Options{}, first)
	client := connect(s, g)
	id := client.ClientID(s.Ctx).Val()
	g.FailOver(0, second.Addr())
	require.NoError(s, client.Set(s.Ctx, "key", 1, 0).Err())
	assert.Equal(s, "1", second.Do("exists", "key"))
	assert.Equal(s, id, client.ClientID(s.Ctx).Val())
}

func TestInfoCanBeHidden(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	info := redis.NewScript(`return redis.call('INFO', 'server')`)

	client := connect(s, rig.Gateway(s, gateway.Options{NoInfoInScripts: true}, server))
	assert.Error(s, info.Run(s.Ctx, client, nil).Err())
	assert.Contains(s, client.Info(s.Ctx).Val(), "run_id")

	client = connect(s, rig.Gateway(s, gateway.Options{NoRunID: true}, server))
	for _, text := range []string{info.Run(s.Ctx, client, nil).String(), client.Info(s.Ctx).Val()} {
		assert.Contains(s, text, "uptime_in_seconds")
		assert.NotContains(s, text, "run_id")
	}
}

func TestAPushComesBeforeTheNextReply(t *testing.T) {
	s := rig.NewStory(t)
	g := rig.Gateway(s, gateway.Options{Maintenance: true}, rig.Start(s))
	conn, err := net.Dial("tcp", g.Addr())
	require.NoError(s, err)
	defer conn.Close()
	require.NoError(s, conn.SetDeadline(time.Now().Add(rig.Patience)))
	lines := bufio.NewScanner(conn)
	ping := func(before string) (received []string) {
		_, err := fmt.Fprint(conn, before, "*1\r\n$4\r\nping\r\n")
		require.NoError(s, err)
		for lines.Scan() && lines.Text() != "+PONG" {
			received = append(received, lines.Text())
		}
		return received
	}
	ping("*2\r\n$5\r\nhello\r\n$1\r\n3\r\n" + "*2\r\n$6\r\nclient\r\n$19\r\nmaint_notifications\r\n")
	g.Push("NEWS", "1")
	assert.Regexp(s, `^>2 .*NEWS .*1$`, strings.Join(ping(""), " "))
}
