package acquire

import (
	"container/list"
	"time"

	"github.com/quorlock/quorlock/internal/clock"
	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/held"
)

// This file has the two ways in which a local caller gets a lock without a round trip: readers share one, and writers
// hand it on. All of it runs under the queue's mutex.

// passable reports whether a lock won on the given terms can serve a caller of spec. MinHold and MaxHold count from each
// caller's own start, so such a lock serves only one.
func passable(spec *held.Spec, terms *config.Terms) bool {
	return terms.MinHold == 0 && terms.MaxHold == 0 && spec.Config.Terms == *terms
}

// share gives a read lock that has just been won to the waiting readers who have the same terms and no writer ahead of
// them. Readers who come later need a new entry, or a stream of them would keep other processes' writers out.
func (q *queue) share(spec *held.Spec, lock *held.Lock) {
	if !passable(spec, &spec.Config.Terms) {
		return
	}
	for place := q.waiting.Front(); place != nil; {
		w, next := place.Value.(*waiter), place.Next()
		if !w.spec.Shared {
			return
		}
		if passable(w.spec, &spec.Config.Terms) {
			q.call(place, lock)
		}
		place = next
	}
}

// handoff is a time in which a write lock passes from one local caller to the next.
type handoff struct {
	queue *queue
	lock  *held.Lock
	terms *config.Terms
	last  uint64 // the last waiter that was there when it began
	ends  time.Time
	timer *time.Timer // wakes the waiters at the end, whatever has become of the holder
}

// startHandoff lets lock pass to those who are waiting now, for as long as it still makes a full lease.
func (q *queue) startHandoff(spec *held.Spec, lock *held.Lock) {
	h := &handoff{queue: q, lock: lock, terms: &spec.Config.Terms, last: q.arrived}
	h.ends = clock.Earlier(time.Now().Add(handoffWindow), lock.FullUntil())
	h.timer = time.AfterFunc(time.Until(h.ends), func() { h.Take(false) })
	q.handoff = h
	lock.SetSuccessor(h)
}

// next returns the place of the waiter to whom the lock would pass now, or nil.
func (h *handoff) next() *list.Element {
	head := h.queue.waiting.Front()
	if head == nil || !time.Now().Before(h.ends) {
		return nil
	}
	if w := head.Value.(*waiter); w.spec.Shared || w.number > h.last || !passable(w.spec, h.terms) {
		return nil
	}
	return head
}

// Take implements held.Successor.
func (h *handoff) Take(fit bool) bool {
	q := h.queue
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	if q.handoff != h {
		return false
	}
	if !fit {
		h.ends = time.Time{}
	}
	next := h.next()
	if next != nil {
		q.call(next, h.lock)
	}
	q.advance()
	return next != nil
}
