package redlock

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorlock/quorlock/internal/node"
)

// history is what one Locker has seen of its nodes' markers.
type history struct {
	mu     sync.Mutex // serializes changes
	latest []atomic.Pointer[node.Marker]
	reborn []atomic.Pointer[time.Time] // when the newest marker was written, if it replaced one that was seen
	twins  atomic.Pointer[[2]int]      // two nodes that are one server
}

func newHistory(nodes int) *history {
	return &history{latest: make([]atomic.Pointer[node.Marker], nodes), reborn: make([]atomic.Pointer[time.Time], nodes)}
}

func (h *history) see(i int, m *node.Marker) {
	if last := h.latest[i].Load(); last != nil && last.ID == m.ID {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.latest[i].Load(); last != nil && last.ID != m.ID {
		// A late reply can bring an older marker back, which must not shorten the doubt.
		if born, known := time.Now().Add(-m.Age), h.reborn[i].Load(); known == nil || born.After(*known) {
			h.reborn[i].Store(&born)
		}
	}
	h.latest[i].Store(m)
	for j := range h.latest {
		if other := h.latest[j].Load(); j != i && other != nil && other.SameServer(m) {
			h.twins.Store(&[2]int{min(i, j), max(i, j)})
		}
	}
}

// changed reports whether node i has been seen to lose its data.
func (h *history) changed(i int) bool { return h.reborn[i].Load() != nil }

// restarted returns the number of nodes that have been seen to lose their data within the quarantine.
func (h *history) restarted(quarantine time.Duration) int {
	n := 0
	for i := range h.reborn {
		if born := h.reborn[i].Load(); born != nil && time.Since(*born) < quarantine {
			n++
		}
	}
	return n
}
