package node

import (
	"hash/maphash"
	"sync/atomic"
)

var hotSeed = maphash.MakeSeed()

// hotKeys remembers some keys that were contended at their last acquire. A plain SET on them would be refused and
// need a second round trip to queue, so they go straight to the script. A wrong guess costs only time.
type hotKeys [512]atomic.Uint32

func (h *hotKeys) cell(key string) (*atomic.Uint32, uint32) {
	sum := maphash.String(hotSeed, key)
	return &h[sum%uint64(len(h))], uint32(sum>>32) | 1
}

func (h *hotKeys) has(key string) bool {
	cell, mark := h.cell(key)
	return cell.Load() == mark
}

func (h *hotKeys) set(key string, hot bool) {
	if cell, mark := h.cell(key); hot {
		cell.Store(mark)
	} else {
		cell.CompareAndSwap(mark, 0)
	}
}
