package acquire

import (
	"context"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
	"github.com/quorlock/quorlock/watchdog"
)

func TestALossDuringLockIsReportedAfterItsAcquisition(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer client.Close()
	var kinds []event.Kind
	observer := config.Option("observer", config.New, func(c *config.Config) error {
		c.Observer = func(_ context.Context, e event.Event) { kinds = append(kinds, e.Kind) }
		return nil
	})
	server, err := goredisdriver.New(client)
	require.NoError(t, err)
	e, err := Open(config.Single, []driver.Node{server}, []config.Setting{observer})
	require.NoError(t, err)

	// The steps of Lock, with the Lock's end before the last.
	c := e.newCall(t.Context(), &held.Spec{Names: []string{"job"}, Config: e.cfg}, true, 0)
	lease := e.keeper.NewLease(c.spec, c.caller)
	r := c.newRequest(lease.Ref(0), "job")
	lock, err := c.compete(&r)
	require.NoError(t, err)
	require.NoError(t, c.open(lease))
	lock.Ended(watchdog.ErrClosed)
	c.finish(lease, nil)
	e.calls.Done()

	e.Close()
	assert.Equal(t, []event.Kind{event.Acquired, event.Lost}, kinds)
}
