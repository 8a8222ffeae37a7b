package node

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
)

type closedServer struct{ driver.Node }

func (closedServer) Dial(context.Context) (driver.Conn, error) { return nil, driver.ErrClosed }

type deafWaiter struct{ Listener }

// A grant for an unknown owner is released as a stray. If that went first, the owner's own release would find no key and
// report a loss.
func TestAnOwnerStaysKnownUntilItsReleaseIsQueued(t *testing.T) {
	n, err := New(closedServer{}, "closed", Config{})
	require.NoError(t, err)
	defer n.Close(time.Now().Add(time.Minute))
	op := &Op{Trace: &Trace{}, Request: &Request{
		Kind: Release, Key: "job", Value: protocol.NewValue(time.Now(), 1, ""), Waiter: deafWaiter{},
		Sent: time.Now(), Timeouts: Timeouts{Usual: time.Minute},
	}}
	op.Trace.beginWrite(traceQueued)
	n.inbox.add(op)
	forgotten := func() bool {
		n.inbox.mu.Lock()
		defer n.inbox.mu.Unlock()
		return len(n.inbox.waiters) == 0
	}

	n.link.mu.Lock()
	go n.Submit(op, nil)
	require.Eventually(t, func() bool { return op.Trace.is(traceEnded) }, time.Minute, time.Millisecond)
	assert.Never(t, forgotten, 50*time.Millisecond, time.Millisecond)
	n.link.mu.Unlock()
	assert.Eventually(t, forgotten, time.Minute, time.Millisecond)
}
