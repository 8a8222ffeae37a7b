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
	"github.com/quorlock/quorlock/internal/protocol"
)

// agreeable is a server that confirms every release, and counts them.
type agreeable struct {
	driver.Node
	releases atomic.Int64
}

func (s *agreeable) Dial(context.Context) (driver.Conn, error) { return s, nil }
func (*agreeable) Close()                                      {}

func (s *agreeable) Do(commands []driver.Command, replies []driver.Reply) error {
	if len(commands) != 1 {
		return io.EOF
	}
	s.releases.Add(1)
	replies[0] = driver.Reply{Kind: driver.Integer, Int: 1}
	return nil
}

func TestAConfirmedReleaseIsRepeatedEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &agreeable{}
		n, err := New(server, "server", Config{})
		require.NoError(t, err)
		n.link.guard.install(nil, &view{})
		var trace Trace
		trace.AssumeWritten()
		trace.addDoubt()
		n.Submit(&Op{Trace: &trace, Request: &Request{
			Kind: Release, Key: "job", Value: protocol.NewValue(time.Now(), 1, ""), TTL: time.Hour,
			Sent: time.Now(), Timeouts: Timeouts{Usual: time.Second},
		}}, nil)

		time.Sleep(time.Second)
		assert.Greater(t, server.releases.Load(), int64(5))
		time.Sleep(time.Hour)
		assert.InDelta(t, 80, server.releases.Load(), 20)
		n.Close(time.Now().Add(time.Second))
	})
}
