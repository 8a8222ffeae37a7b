package node

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
)

// readOnlyServer refuses every command at once, as a replica refuses writes.
type readOnlyServer struct {
	driver.Node
	dials atomic.Int32
}

func (s *readOnlyServer) Dial(context.Context) (driver.Conn, error) {
	if s.dials.Add(1) > 100 {
		return nil, driver.ErrClosed
	}
	return s, nil
}

func (*readOnlyServer) Do(_ []driver.Command, replies []driver.Reply) error {
	for i := range replies {
		replies[i] = driver.Reply{Kind: driver.Failure, Text: "READONLY You can't write against a read only replica."}
	}
	return nil
}

func (*readOnlyServer) Close() {}

type faults chan error

func (f faults) Answer(_ int, a Answer) { f <- a.Fault.Err }

// A clock stands still in a test's bubble, and between two ticks of a coarse one.
func TestAReplacedConnectionIsUsedBeforeTheClockHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, answer := &readOnlyServer{}, make(faults, 1)
		n, err := New(server, "replica", Config{})
		require.NoError(t, err)
		defer n.Close(time.Now().Add(time.Second))
		n.Submit(&Op{Request: &Request{
			Kind: Inspect, Key: "job", Sent: time.Now(), Timeouts: Timeouts{Usual: time.Second}, Sink: answer,
		}}, nil)
		assert.ErrorContains(t, <-answer, "READONLY")
		assert.Less(t, server.dials.Load(), int32(5))
	})
}
