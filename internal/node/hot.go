package node

import "sync/atomic"

// hotKeys remembers some keys that were contended at their last acquire. A plain SET on them would be refused and
// need a second round trip to queue, so they go straight to the script. A wrong guess costs only time.
type hotKeys [512]atomic.Uint32

func (h *hotKeys) cell(hash uint64) (*atomic.Uint32, uint32) {
	return &h[hash%uint64(len(h))], uint32(hash>>32) | 1
}

func (h *hotKeys) has(hash uint64) bool {
	cell, mark := h.cell(hash)
	return cell.Load() == mark
}

func (h *hotKeys) set(hash uint64, hot bool) {
	if cell, mark := h.cell(hash); hot {
		cell.Store(mark)
	} else {
		cell.CompareAndSwap(mark, 0)
	}
}
