// Package redlock keeps locks on a majority of independent Redis masters, so that losing a minority of them neither
// stops locking nor admits a second holder.
//
// Every attempt goes to all nodes at once, with one token and one send time. It wins as soon as a majority has granted
// it, and is valid until the send time plus the TTL, less a margin for clock drift. An attempt that fails is withdrawn
// from every node.
//
// Unlike plain Redlock, it does not take the word of a node that may have forgotten a lock: after a restart, a flush or
// a replica's promotion, a node's vote is not trusted until every lease that it might have held is over or copied back.
package redlock

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/vote"
)

// New returns a Locker on go-redis clients, one for each of up to 64 masters. They stay the caller's to close. It does
// no I/O.
func New(clients []redis.UniversalClient, opts ...quorlock.Option) (*quorlock.Locker, error) {
	nodes := make([]driver.Node, len(clients))
	// Open refuses too many.
	for i := 0; i < len(clients) && len(clients) <= vote.MaxNodes; i++ {
		var err error
		if nodes[i], err = goredisdriver.New(clients[i]); err != nil {
			return nil, errs.Invalidf("node %d: %w", i+1, err)
		}
	}
	return Open(nodes, opts...)
}

// Open is New for any Redis client that has a driver, such as rueidis or valkey-go.
func Open(nodes []driver.Node, opts ...quorlock.Option) (*quorlock.Locker, error) {
	engine, err := acquire.Open(config.Redlock, nodes, opts)
	return (*quorlock.Locker)(engine), err
}

// WithQuarantine sets how long a node that may have lost data is not trusted. Leases that last longer are then copied to
// it from the other nodes, so any TTL is safe. The default is 10 s. It must be the same in every process.
//
// Zero turns the restart guard off, which leaves plain Redlock: a node that restarts empty can admit a second holder.
func WithQuarantine(d time.Duration) quorlock.Option {
	return config.QuarantineOption(config.Redlock, d)
}
