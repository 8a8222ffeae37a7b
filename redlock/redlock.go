// Package redlock keeps locks on a majority of independent Redis masters, so that losing a minority of them neither
// stops locking nor admits a second holder.
//
// Every attempt goes to all nodes at once, with one token and one send time. It wins as soon as a majority has granted
// it, and is valid until the send time plus the TTL, less a margin for clock drift. An attempt that fails is withdrawn
// from every node.
//
// Unlike plain Redlock, it does not take the word of a node that may have forgotten a lock: after a restart, a flush or
// a replica's promotion, a node's vote is not trusted until every lease that it might have held is over.
package redlock

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

// New returns a Locker that uses clients, one for each of up to 64 masters. They stay the caller's to close. It does no
// I/O.
func New(clients []redis.UniversalClient, opts ...quorlock.Option) (*quorlock.Locker, error) {
	return newLocker(len(clients), opts, func(cfg node.Config) (*node.Node, error) {
		client := clients[cfg.Index]
		n, err := node.New(client, cfg)
		if err != nil {
			return nil, fmt.Errorf("node %d: %w", cfg.Index+1, err)
		}
		for i, other := range clients[:cfg.Index] {
			if sameAddress(client, other) {
				return nil, fmt.Errorf("nodes %d and %d are the same server, %s", i+1, cfg.Index+1, n.Addr())
			}
		}
		return n, nil
	})
}

// sameAddress finds what duplicates it can without I/O. The markers expose the rest.
func sameAddress(a, b redis.UniversalClient) bool {
	x, _ := a.(*redis.Client)
	y, _ := b.(*redis.Client)
	if x == nil || y == nil {
		return false
	}
	return x == y || x.Options().Addr == y.Options().Addr && x.Options().Addr != "FailoverClient"
}

func newLocker(count int, opts []quorlock.Option, connect func(node.Config) (*node.Node, error)) (*quorlock.Locker, error) {
	engine, err := acquire.Open(config.Redlock, opts, func(cfg *config.Config, base node.Config) (*vote.Panel, error) {
		if count == 0 {
			return nil, errors.New("there are no clients")
		}
		if count > vote.MaxNodes {
			return nil, fmt.Errorf("%d clients are above the limit of %d", count, vote.MaxNodes)
		}
		q := &quorum{floor: cfg.TTL, history: newHistory(count)}
		if cfg.Quarantine != nil {
			q.floor = *cfg.Quarantine
		}
		base.OnMarker = q.history.see
		for base.Index = range count {
			n, err := connect(base)
			if err != nil {
				return nil, err
			}
			q.nodes = append(q.nodes, n)
		}
		return &vote.Panel{Rules: q, Nodes: q.nodes}, nil
	})
	return (*quorlock.Locker)(engine), err
}

// WithQuarantine sets how long a node that may have lost data is not trusted. It must be at least the longest TTL or
// MinHold that any process uses on the same names, and defaults to the Locker's TTL. A lease whose own TTL or MinHold is
// longer uses that instead.
//
// Zero turns the restart guard off, which leaves plain Redlock: a node that restarts empty can admit a second holder.
func WithQuarantine(d time.Duration) quorlock.Option {
	return config.Option("WithQuarantine", config.Redlock, func(c *config.Config) error {
		c.Quarantine = &d
		return config.CheckDuration(d)
	})
}
