//go:build unix

package torture

import (
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func follow(replica, master *rig.Server) { replica.Do("replicaof", "127.0.0.1", master.Port()) }

// awaitReplicas waits until every replica has what the master has now.
func (x *torture) awaitReplicas() {
	ctx := x.t.Context()
	rig.Eventually(x.t, "the replicas", func() bool {
		var wait *redis.Cmd
		_, _ = x.masters[0].Admin().Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Set(ctx, "replicated", "", time.Millisecond)
			wait = pipe.Do(ctx, "wait", x.replicas, 100)
			return nil
		})
		acks, _ := wait.Int()
		return acks >= x.replicas
	})
}

func (x *torture) freezeReplica(int) (heal func()) {
	replica := x.followers[x.rand.IntN(len(x.followers))]
	x.faults["frozen replicas"]++
	replica.Freeze()
	return replica.Thaw
}

// failOver promotes a replica, in each of three ways in turn.
func (x *torture) failOver() {
	x.failovers++
	switch x.failovers % 3 {
	case 0:
		x.moveAddress()
	case 1:
		x.faults["failovers after a crash"]++
		x.awaitReplicas()
		x.masters[0].Kill()
		old := x.promote()
		x.redirect()
		old.Restart()
		x.saved[old] = false
		x.demote(old)
	case 2:
		// As under Sentinel, the old master keeps its other replica for a moment, and takes writes for long.
		x.faults["failovers with two masters"]++
		x.awaitReplicas()
		old := x.promote()
		time.Sleep(x.upTo(ttl))
		x.redirect()
		for _, p := range x.load.Processes {
			x.touch(p)
		}
		x.demote(old)
	}
}

// moveAddress is a planned failover: the old master is demoted at once, and keeps its connections.
func (x *torture) moveAddress() {
	x.faults["moved addresses"]++
	x.awaitReplicas()
	old := x.promote()
	x.redirect()
	x.demote(old)
}

func (x *torture) promote() (old *rig.Server) {
	x.losses++
	i := x.rand.IntN(len(x.followers))
	old, x.masters[0] = x.masters[0], x.followers[i]
	x.followers = slices.Delete(x.followers, i, i+1)
	x.masters[0].Do("replicaof", "no", "one")
	return old
}

// redirect sends new connections and the other replicas to the master.
func (x *torture) redirect() {
	for _, links := range x.links {
		links[0].Move(x.masters[0].Addr())
	}
	for _, replica := range x.followers {
		follow(replica, x.masters[0])
	}
}

func (x *torture) demote(old *rig.Server) {
	follow(old, x.masters[0])
	x.followers = append(x.followers, old)
}
