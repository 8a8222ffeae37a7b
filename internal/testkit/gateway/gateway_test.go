//go:build unix

package gateway_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/push"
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

type noticed struct{ notices *[]string }

func (n noticed) HandlePushNotification(_ context.Context, _ push.NotificationHandlerContext, notice []any) error {
	*n.notices = append(*n.notices, fmt.Sprint(notice))
	return nil
}

func TestAPushComesBeforeTheNextReply(t *testing.T) {
	s := rig.NewStory(t)
	g := rig.Gateway(s, gateway.Options{Maintenance: true}, rig.Start(s))
	client := connect(s, g)
	var notices []string
	require.NoError(s, client.RegisterPushNotificationHandler("NEWS", noticed{&notices}, false))
	require.NoError(s, client.Ping(s.Ctx).Err())
	g.Push("NEWS", "1")
	require.NoError(s, client.Ping(s.Ctx).Err())
	assert.Equal(s, []string{"[NEWS 1]"}, notices)
}
