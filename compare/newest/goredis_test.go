//go:build unix

package newest_test

import (
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

func dial(t *testing.T, options *redis.Options) driver.Conn {
	node, err := goredisdriver.New(rig.Closing(t, redis.NewClient(options)))
	require.NoError(t, err)
	require.True(t, drivertest.Own(t, node))
	return drivertest.Dial(t, node)
}

func TestAMultiDBClientIsRefused(t *testing.T) {
	_, err := redlock.New([]redis.UniversalClient{&redis.MultiDBClient{}})
	require.ErrorIs(t, err, quorlock.ErrInvalid)
	assert.ErrorContains(t, err, "MultiDBClient")
}

// rotating is a StreamingCredentialsProvider.
type rotating struct {
	mu        sync.Mutex
	user      string
	listeners map[auth.CredentialsListener]bool
}

func (r *rotating) Subscribe(listener auth.CredentialsListener) (auth.Credentials, auth.UnsubscribeFunc, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners[listener] = true
	return auth.NewBasicCredentials(r.user, "secret"), func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.listeners, listener)
		return nil
	}, nil
}

func (r *rotating) rotate(user string) (listeners int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.user = user
	for listener := range r.listeners {
		listener.OnNext(auth.NewBasicCredentials(user, "secret"))
	}
	return len(r.listeners)
}

func TestNewStreamingCredentialsApplyAndFailNoCall(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	provider := &rotating{listeners: map[auth.CredentialsListener]bool{}}
	client := rig.Closing(s, redis.NewClient(&redis.Options{Addr: server.Addr(), StreamingCredentialsProvider: provider}))
	locker, err := single.New(client)
	require.NoError(s, err)
	for _, user := range []string{"first", "second", "third"} {
		server.Do("acl", "setuser", user, "on", ">secret", "~"+user, "~__quorlock__:*", "&*", "+@all")
		provider.rotate(user)
		lease, err := locker.Mutex(user).TryLock(s.Ctx)
		require.NoError(s, err, "only this user may take this name")
		s.Unlock(lease)
	}
	require.NoError(s, locker.Close())
	rig.Eventually(s, "every connection to unsubscribe", func() bool { return provider.rotate("") == 0 })
}

func TestTheClientsCacheIsNotUsed(t *testing.T) {
	conn := dial(t, &redis.Options{Addr: rig.Start(t).Addr(), ClientSideCacheConfig: &redis.ClientSideCacheConfig{}})
	assert.Contains(t, drivertest.Do(t, conn, "get k", "client info")[1].Text, " flags=N ")
}
