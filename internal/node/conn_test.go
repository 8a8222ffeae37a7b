package node

import (
	"context"
	"io"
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

func inspect(n *Node, key string, answer faults) {
	n.Submit(&Op{Request: &Request{Kind: Inspect, Key: key, Sent: time.Now(), Timeouts: Timeouts{Usual: 2 * time.Second}, Sink: answer}}, nil)
}

// A clock stands still in a test's bubble, and between two ticks of a coarse one.
func TestAReplacedConnectionIsUsedBeforeTheClockHasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, answer := &readOnlyServer{}, make(faults, 1)
		n, err := New(server, "replica", Config{})
		require.NoError(t, err)
		defer n.Close(time.Now().Add(time.Second))
		inspect(n, "job", answer)
		assert.ErrorContains(t, <-answer, "READONLY")
		assert.Less(t, server.dials.Load(), int32(5))
	})
}

// heldDials is a server whose dials each wait to be given their connection.
type heldDials struct {
	driver.Node
	started chan chan driver.Conn
}

func (s heldDials) Dial(ctx context.Context) (driver.Conn, error) {
	made := make(chan driver.Conn)
	s.started <- made
	select {
	case wire := <-made:
		return wire, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// killed is a connection that the server has closed.
type killed struct{}

func (killed) Do([]driver.Command, []driver.Reply) error { return io.EOF }
func (killed) Close()                                    {}

func TestAHangUpFailsAnOpOnlyOnAConnectionThatIsNewerThanTheFault(t *testing.T) {
	for name, older := range map[string]bool{"older": true, "newer": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, answer := heldDials{started: make(chan chan driver.Conn, 100)}, make(faults, 1)
				n, err := New(server, "server", Config{})
				require.NoError(t, err)
				defer n.Close(time.Now().Add(time.Hour))

				inspect(n, "first", make(faults, 1))
				beforeFault := <-server.started
				<-server.started <- killed{} // a second dial starts beside a slow one
				afterFault := <-server.started
				require.True(t, n.Failing())

				inspect(n, "second", answer)
				if older {
					beforeFault <- killed{}
				} else {
					afterFault <- killed{}
				}
				synctest.Wait()
				assert.Equal(t, older, len(answer) == 0, "it waits for another connection")
			})
		})
	}
}
