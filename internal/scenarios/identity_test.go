//go:build unix

package scenarios_test

import (
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/single"
)

// tapped is a node whose connections a test can watch, and lead to another server without closing them.
type tapped struct {
	driver.Node
	cuts func(driver.Command) bool // if set, a pipeline with such a command breaks its connection unsent

	mu     sync.Mutex
	server driver.Node
	toll   time.Duration // of each command
	info   string        // if set, the answer to INFO outside scripts
	sent   []string      // the commands' names
}

func (s scene) tap(server interface{ Addr() string }) *tapped {
	node, err := goredisdriver.New(rig.Clients(s, server.Addr())[0])
	require.NoError(s, err)
	return &tapped{Node: node, server: node}
}

func (n *tapped) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *tapped) Dial(context.Context) (driver.Conn, error) { return tappedConn{n}, nil }

type tappedConn struct{ *tapped }

func (tappedConn) Close() {}

func (c tappedConn) Do(commands []driver.Command, replies []driver.Reply) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cuts != nil && slices.ContainsFunc(commands, c.cuts) {
		return io.EOF
	}
	conn, err := c.server.Dial(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	time.Sleep(time.Duration(len(commands)) * c.toll)
	err = conn.Do(commands, replies)
	for i, command := range commands {
		c.sent = append(c.sent, command[0])
		if command[0] == "info" && c.info != "" {
			replies[i].Text = c.info
		}
	}
	return err
}

// A server that restarts from a snapshot has the same marker, so only INFO gives it away.
func TestAServersIdentityIsReadBehindEveryVote(t *testing.T) {
	forEach(t, map[string]func(scene, *tapped){
		"by the light check": func(scene, *tapped) {},
		"by the full check":  func(s scene, _ *tapped) { s.lagging() },
		"behind a proxy that makes INFO up": func(s scene, node *tapped) {
			node.info = "run_id:proxy\r\n" + s.Servers[0].Run("info replication")
		},
	}, func(t *testing.T, setUp func(scene, *tapped)) {
		s := newScene(t, 1)
		node, restored := s.tap(s.Servers[0]), rig.Start(s)
		setUp(s, node)
		slow := s.lasting(time.Hour, single.WithReplicaAcks(0))
		next := s.tap(restored).Node
		locker := rig.Open(s, []driver.Node{node}, slow...)
		own := s.Lock(locker.Mutex("own"))
		restored.Do("set", markerKey, s.Servers[0].Do("get", markerKey))
		s.Lock(s.newcomer(slow...).Mutex("job"))

		s.Renew(own) // so that a full check is recent
		node.update(func() { node.server = next })
		_ = s.Fails(locker.Mutex("job"), quorlock.ErrUnavailable)
	})
}

func TestAPlainSETGoesOnlyWithAShortKeyToATrustedNodeThatEvictsNothing(t *testing.T) {
	type setup struct {
		command  string // for the node
		ttl      time.Duration
		plainSET bool
	}
	forEach(t, map[string]setup{
		"all of these":         {"ping", time.Minute, true},
		"a long key":           {"ping", time.Hour, false},
		"a node in quarantine": {"flushall", time.Minute, false},
		"a node that evicts":   {"config set maxmemory 64mb", time.Minute, false},
	}, func(t *testing.T, c setup) {
		s := newScene(t, 3, "--maxmemory-policy", "volatile-lru")
		s.process(s.lasting(time.Minute)...)
		s.awaitFounded()
		s.Servers[0].Run(c.command)
		node := s.tap(s.Servers[0])
		locker := rig.Open(s, []driver.Node{node, s.tap(s.Servers[1]).Node, s.tap(s.Servers[2]).Node}, s.lasting(time.Minute)...)
		s.Lock(locker.Mutex("job", quorlock.WithTTL(c.ttl)))
		s.awaitCopies("job", 3)
		node.update(func() { assert.Equal(s, c.plainSET, slices.Contains(node.sent, "set")) })
	})
}
