// Package single keeps locks on one Redis: a server, a master under Sentinel, or a cluster.
//
// It is the fastest and simplest backend, and only as safe as that Redis: if a restart or a failover loses the key, a
// second caller can take the lock. Where the master has replicas, a lease counts only once one of them has it. The
// redlock package survives the loss of a server altogether.
package single

import (
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// New returns a Locker that uses client, which stays the caller's to close. It does no I/O.
func New(client redis.UniversalClient, opts ...quorlock.Option) (*quorlock.Locker, error) {
	engine, err := acquire.Open(config.Single, opts, func(cfg *config.Config, base node.Config) (*vote.Panel, error) {
		if base.Acks = node.AutoAcks; cfg.ReplicaAcks != nil {
			base.Acks = *cfg.ReplicaAcks
		}
		n, err := node.New(client, base)
		// The node checks the acknowledgements before it says yes.
		return &vote.Panel{Rules: vote.Trusting{}, Nodes: []*node.Node{n}}, err
	})
	return (*quorlock.Locker)(engine), err
}

// WithReplicaAcks makes every acquire, renewal and fence wait until n replicas have it, even if the master has fewer.
// Zero turns that off. The default is 1 while the master has replicas, and 0 otherwise.
func WithReplicaAcks(n int) quorlock.Option {
	return config.Option("WithReplicaAcks", config.Single, func(c *config.Config) error {
		if n < 0 {
			return fmt.Errorf("%d is negative", n)
		}
		c.ReplicaAcks = &n
		return nil
	})
}
