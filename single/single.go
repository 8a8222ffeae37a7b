// Package single keeps locks on one Redis: a server, a master under Sentinel, or a cluster.
//
// It is the fastest and simplest backend. A lease counts only once a replica has it, where there is one. After a
// restart, a flush or a failover the holders set their keys again, and new locks wait for one quarantine. The redlock
// package goes on locking through those, and covers the few cases that one server cannot: see docs/guarantees.md.
package single

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
)

// New returns a Locker on a go-redis client, which stays the caller's to close. It does no I/O.
func New(client redis.UniversalClient, opts ...quorlock.Option) (*quorlock.Locker, error) {
	node, err := goredisdriver.New(client)
	if err != nil {
		return nil, errs.Invalid(err)
	}
	return Open(node, opts...)
}

// Open is New for any Redis client that has a driver, such as rueidis or valkey-go.
func Open(node driver.Node, opts ...quorlock.Option) (*quorlock.Locker, error) {
	engine, err := acquire.Open(config.Single, []driver.Node{node}, opts)
	return (*quorlock.Locker)(engine), err
}

// WithQuarantine sets how long new locks wait after the server may have lost data, while holders set their keys again.
// The default is 10 s. It must be the same in every process.
//
// Zero turns the restart guard off, so that a restart can admit a second holder. That suits tests that flush Redis.
func WithQuarantine(d time.Duration) quorlock.Option {
	return config.QuarantineOption(config.Single, d)
}

// WithReplicaAcks makes every acquire, renewal and fence wait until n replicas have it, even if the master has fewer.
// Zero turns that off. The default is 1 while the master has replicas, or all of them for a key that outlasts the
// quarantine.
func WithReplicaAcks(n int) quorlock.Option {
	return config.Option("WithReplicaAcks", config.Single, func(c *config.Config) error {
		if n < 0 {
			return fmt.Errorf("%d is negative", n)
		}
		c.ReplicaAcks = n
		return nil
	})
}
