//go:build unix

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Replica starts a replica of s, and waits until it acknowledges writes.
func (s *Server) Replica() *Server {
	s.t.Helper()
	replica := Start(s.t)
	replica.Follow(s)
	s.awaitReplica(replica)
	return replica
}

// Follow makes s a replica of master, and does not wait for it.
func (s *Server) Follow(master *Server) { s.t.Helper(); s.Do("slaveof", "127.0.0.1", master.Port()) }

// Promote makes a replica a master.
func (s *Server) Promote() { s.t.Helper(); s.Do("slaveof", "no", "one") }

func (s *Server) awaitReplica(replica *Server) {
	s.t.Helper()
	Eventually(s.t, "the replica's link", func() bool { return replica.Info("master_link_status") == "up" })
	// A master streams to a new replica only after its first acknowledgement.
	s.Do("publish", "rig", "")
	offset, err := strconv.Atoi(s.Info("master_repl_offset"))
	require.NoError(s.t, err)
	Eventually(s.t, "the replica to catch up", func() bool {
		got, err := strconv.Atoi(replica.Info("slave_repl_offset"))
		return err == nil && got >= offset
	})
}

// MasterName is what Sentinel calls the master.
const MasterName = "main"

// Sentinel starts one Sentinel, with a quorum of one, and waits until it knows a replica of master.
func Sentinel(t testing.TB, master *Server) *Server {
	t.Helper()
	s := prepare(t)
	s.skipOnKvrocks("Sentinel")
	file := filepath.Join(s.dir, "sentinel.conf")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `sentinel monitor %[1]s 127.0.0.1 %[2]s 1
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, MasterName, master.Port()), 0o600))
	s.args = append([]string{file, "--sentinel"}, s.placeArgs()...)
	s.start()
	Eventually(t, "Sentinel to find the replica", func() bool {
		return strings.Contains(s.Do("sentinel", "slaves", MasterName), "master-link-status:ok")
	})
	return s
}

// Cluster is a Redis Cluster.
type Cluster struct {
	t        testing.TB
	shards   int // masters at the start
	Masters  []*Server
	Replicas []*Server // Replicas[i] follows Masters[i], if there are any
}

// StartCluster starts a cluster whose masters share the slots evenly, in order.
func StartCluster(t testing.TB, masters int, replicas bool) *Cluster {
	t.Helper()
	c := &Cluster{t: t, shards: masters}
	for i := range masters {
		s := c.node()
		add := []any{"cluster", "addslots"}
		for slot := c.firstSlot(i); slot < c.firstSlot(i+1); slot++ {
			add = append(add, slot)
		}
		s.Do(add...)
		s.Do("cluster", "set-config-epoch", i+1)
		c.Masters = append(c.Masters, s)
		if replicas {
			c.Replicas = append(c.Replicas, c.node())
		}
	}
	c.meet()
	for i, replica := range c.Replicas {
		replica.Do("cluster", "replicate", c.Masters[i].ID())
	}
	for i, replica := range c.Replicas {
		c.Masters[i].awaitReplica(replica)
	}
	for _, s := range c.Servers() {
		Eventually(t, "the cluster to form", func() bool {
			return strings.Contains(s.Do("cluster", "info"), "cluster_state:ok") &&
				strings.Count(s.Do("cluster", "nodes"), "slave") == len(c.Replicas)
		})
	}
	return c
}

func (c *Cluster) firstSlot(master int) int { return master * 16384 / c.shards }

func (c *Cluster) node() *Server {
	return Start(c.t, "--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-replica-validity-factor", "0")
}

// Servers returns the masters and the replicas.
func (c *Cluster) Servers() []*Server { return slices.Concat(c.Masters, c.Replicas) }

func (c *Cluster) meet() {
	all := c.Servers()
	for i, s := range all {
		for _, other := range all[:i] {
			s.Do("cluster", "meet", "127.0.0.1", other.Port())
		}
	}
	for _, s := range all {
		Eventually(c.t, "the nodes to meet", func() bool {
			nodes := s.Do("cluster", "nodes")
			return strings.Count(nodes, " connected") == len(all) && !strings.Contains(nodes, "handshake")
		})
	}
}

// AddMaster adds a master without slots.
func (c *Cluster) AddMaster() *Server {
	s := c.node()
	c.Masters = append(c.Masters, s)
	c.meet()
	Eventually(c.t, "the new master", func() bool { return strings.Contains(s.Do("cluster", "info"), "cluster_state:ok") })
	return s
}

// Addrs returns the masters' addresses.
func (c *Cluster) Addrs() []string { return addrsOf(c.Masters) }

// Slot returns key's slot, as a server computes it.
func (c *Cluster) Slot(key string) int {
	slot, err := c.Masters[len(c.Masters)-1].admin.ClusterKeySlot(context.Background(), key).Result()
	require.NoError(c.t, err)
	return int(slot)
}

// NameOn returns a key that starts with stem, in a slot that master i had at the start.
func (c *Cluster) NameOn(i int, stem string) string {
	for n := 0; ; n++ {
		name := fmt.Sprint(stem, n)
		if slot := c.Slot(name); slot >= c.firstSlot(i) && slot < c.firstSlot(i+1) {
			return name
		}
	}
}

// ID returns a cluster node's id.
func (s *Server) ID() string { return s.Do("cluster", "myid") }

// Migration is a slot on its way from one master to another.
type Migration struct {
	cluster  *Cluster
	slot     int
	from, to *Server
}

// Migrate starts to move a slot.
func (c *Cluster) Migrate(slot int, from, to *Server) *Migration {
	to.Do("cluster", "setslot", slot, "importing", from.ID())
	from.Do("cluster", "setslot", slot, "migrating", to.ID())
	return &Migration{c, slot, from, to}
}

// MoveKeys moves the slot's keys. It fails if a key exists on both masters.
func (m *Migration) MoveKeys() {
	for {
		keys, err := m.from.admin.ClusterGetKeysInSlot(context.Background(), m.slot, 100).Result()
		require.NoError(m.cluster.t, err)
		if len(keys) == 0 {
			return
		}
		for _, key := range keys {
			m.MoveKey(key)
		}
	}
}

// MoveKey moves one key. It fails if the key exists on both masters.
func (m *Migration) MoveKey(key string) { m.from.Do("migrate", "127.0.0.1", m.to.Port(), key, 0, 5000) }

// Finish moves the remaining keys, and gives the slot to its new master.
func (m *Migration) Finish() {
	m.MoveKeys()
	m.to.Do("cluster", "setslot", m.slot, "node", m.to.ID())
	for _, s := range m.cluster.Masters {
		s.Do("cluster", "setslot", m.slot, "node", m.to.ID())
	}
}
