package acquire

import (
	"context"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/internal/testkit/asleep"
	"github.com/quorlock/quorlock/watchdog"
)

func openOn(t *testing.T, client *redis.Client, opts ...config.Setting) *Engine {
	server, err := goredisdriver.New(client)
	require.NoError(t, err)
	e, err := Open(config.Single, []driver.Node{server}, opts)
	require.NoError(t, err)
	return e
}

func TestALossDuringLockIsReportedAfterItsAcquisition(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer client.Close()
	var kinds []event.Kind
	observer := config.Option("observer", config.New, func(c *config.Config) error {
		c.Observer = func(_ context.Context, e event.Event) { kinds = append(kinds, e.Kind) }
		return nil
	})
	e := openOn(t, client, observer)

	// The steps of Lock, with the Lock's end before the last.
	c := e.newCall(t.Context(), &held.Spec{Names: []string{"job"}, Config: e.cfg}, true, 0)
	lease := e.keeper.NewLease(c.spec, c.caller)
	r := c.newRequest(lease.Ref(0), "job")
	lock, err := c.compete(&r)
	require.NoError(t, err)
	require.NoError(t, c.open(lease))
	lock.Ended(watchdog.ErrClosed)
	c.finish(lease, nil)

	e.Close()
	assert.Equal(t, []event.Kind{event.Acquired, event.Lost}, kinds)
}

func TestALeaseIsLostWhenTheMachineSleepsPastItsValidity(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer client.Close()
	e := openOn(t, client)
	defer e.Close()

	// By the wall clock its validity is nearly over, and by the monotonic one it has just begun.
	cfg := *e.cfg
	cfg.TTL = time.Hour
	const left = 500 * time.Millisecond
	sent := asleep.Before(cfg.TTL - cfg.Drift(cfg.TTL) - left)
	lease := e.keeper.NewLease(&held.Spec{Names: []string{"job"}, Config: &cfg}, held.Caller{})
	claim := e.nodes.NewClaim("job", false, sent, "")
	_, err := lease.Ref(0).Hold("job", held.Grant{Claim: claim, Sent: sent, TTL: cfg.TTL})
	require.NoError(t, err)
	require.True(t, lease.Open())
	ctx := lease.Context(t.Context())

	time.Sleep(left)
	require.Error(t, ctx.Err())
	require.ErrorIs(t, lease.Err(), errs.ErrLost)
}
