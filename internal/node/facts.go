package node

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// Facts are what a link has found out about its server, for a diagnosis.
type Facts struct {
	OneKeyspace bool // names can share a script
	Slotted     bool // a script's keys must be in one slot
	Shards      int  // the servers behind the address whose markers are watched
	InfoHidden  bool
	Eviction    quorum.Eviction
	Policy      string
	Info        protocol.Info // of the first shard
	Acks        int           // that a short key needs
	Keys        protocol.Keyspace
}

// Facts returns false if the server has not voted yet.
func (s *Server) Facts() (Facts, bool) {
	v := s.link.guard.view.Load()
	if v == nil || v.shards == nil {
		return Facts{}, false
	}
	return Facts{
		OneKeyspace: v.layout == oneKeyspace, Slotted: v.layout == slotted, Shards: len(v.shards),
		InfoHidden: v.source == infoHidden, Eviction: v.eviction, Policy: v.policy, Info: v.shards[0].info,
		Acks: s.link.acksNeeded(v, 0), Keys: v.keys,
	}, true
}

// TrySubscribe reports why waiters cannot be woken through this server, or nil if they can.
func (s *Server) TrySubscribe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var live atomic.Bool
	err := s.link.server.Listen(ctx, s.link.node.keys.NewChannel(), func() {
		live.Store(true)
		cancel()
	}, func(string) {})
	if live.Load() {
		return nil
	}
	return Presentable(cmp.Or(err, errTimeout))
}
