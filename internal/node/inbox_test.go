package node

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type closedServer struct{ Transport }

func (closedServer) Addr() string { return "closed" }

func (closedServer) Exec(_ context.Context, _ time.Duration, cmds []redis.Cmder) {
	for _, cmd := range cmds {
		cmd.SetErr(redis.ErrClosed)
	}
}

type deafWaiter struct{}

func (deafWaiter) Granted(int, Value, *Marker) {}
func (deafWaiter) Wake()                       {}

// A grant for an unknown owner is released as a stray. If that went first, the owner's own release would find no key and
// report a loss.
func TestAnOwnerStaysKnownUntilItsReleaseIsQueued(t *testing.T) {
	n := Over(closedServer{}, Config{})
	defer n.Close(time.Now().Add(time.Minute))
	op := &Op{Seat: &Seat{}, Request: &Request{
		Kind: Release, Key: "job", Value: NewValue(time.Now(), ""), Waiter: deafWaiter{}, Sent: time.Now(), Timeout: time.Minute,
	}}
	op.Seat.enter(seatQueued)
	n.inbox.add(op)
	forgotten := func() bool {
		n.inbox.mu.Lock()
		defer n.inbox.mu.Unlock()
		return len(n.inbox.waiters) == 0
	}

	n.link.mu.Lock()
	go n.Submit(op, false)
	require.Eventually(t, func() bool { return op.Seat.is(seatLeft) }, time.Minute, time.Millisecond)
	assert.Never(t, forgotten, 50*time.Millisecond, time.Millisecond)
	n.link.mu.Unlock()
	assert.Eventually(t, forgotten, time.Minute, time.Millisecond)
}
