package quorlock

import (
	"context"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

func TestALossDuringLockIsReportedAfterItsAcquisition(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()})
	defer client.Close()
	var kinds []EventKind
	observer := WithObserver(ObserverFunc(func(_ context.Context, e Event) { kinds = append(kinds, e.Kind) }))
	l, err := NewLocker(config.Single, []Option{observer}, func(_ *config.Config, base node.Config) (*vote.Panel, error) {
		n, err := node.New(client, base)
		return &vote.Panel{Rules: vote.Trusting{}, Nodes: []*node.Node{n}}, err
	})
	require.NoError(t, err)

	// The two halves of Lock, with the first step of Close between them.
	c := call{mutex: l.mutex("job", nil), ctx: t.Context()}
	lease, err := c.run(true)
	require.NoError(t, err)
	l.dog.Close()
	l.events.called(c.ctx, &c, lease, nil)

	require.NoError(t, l.Close())
	assert.Equal(t, []EventKind{EventAcquired, EventLost}, kinds)
}
