package acquire

import (
	"cmp"
	"container/list"
	"errors"
	"hash/maphash"
	"sync"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/held"
)

// bigShard is the number of names above which a shard's map is dropped when it empties, as maps never shrink.
const bigShard = 1024

var (
	shardSeed   = maphash.MakeSeed()
	spareQueues = sync.Pool{New: func() any { return new(queue) }}
)

// queues has a queue for each name that somebody in this process is locking, spread over several mutexes.
type queues [32]shard

type shard struct {
	mu     sync.Mutex // guards the fields below, and all that is in its queues
	byName map[string]*queue
	big    bool
}

// queue is one process's callers of Lock on one name, in order of arrival. Only its head is active, which means that it
// talks to Redis. Readers that cannot share an entry are active together while nothing is in their way.
type queue struct {
	shard   *shard
	name    string
	active  int
	writing bool          // the active caller is a writer
	sharing *config.Terms // of the latest active reader, if others can share its entry
	reason  error         // what was last in the way; nil if nothing is
	waiting list.List     // of *waiter
	arrived uint64        // counts waiters
	handoff *handoff      // nil unless a local holder may pass the lock on
}

type waiter struct {
	ref    *held.Ref
	spec   *held.Spec
	number uint64
	called chan struct{} // closed when it leaves waiting: with its ref attached, or as an active caller
	reason error         // the queue's, at that moment
}

// queue gets name after the process's earlier callers: from one of them, or from Redis.
func (c *call) queue(ref *held.Ref, name string) error {
	q, place, reason := c.queues.join(name, ref, c.spec)
	if place != nil {
		var err error
		if reason, err = c.awaitTurn(q, place); err != nil || ref.Attached() {
			return err
		}
	}
	r := request{ref: ref, name: name, ticket: c.began, local: q, reason: cmp.Or(reason, errs.ErrNoAnswer)}
	lock, err := c.compete(&r)
	q.finish(c.spec, lock)
	return err
}

// join returns name's queue, and the caller's place in it unless it is active at once.
func (qs *queues) join(name string, ref *held.Ref, spec *held.Spec) (q *queue, place *list.Element, reason error) {
	s := &qs[maphash.String(shardSeed, name)%uint64(len(qs))]
	s.mu.Lock()
	defer s.mu.Unlock()
	q = s.byName[name]
	if q == nil {
		q = s.add(name)
	}
	if q.waiting.Len() == 0 && q.activate(spec) {
		return q, nil, q.reason
	}
	q.arrived++
	return q, q.waiting.PushBack(&waiter{ref: ref, spec: spec, number: q.arrived, called: make(chan struct{})}), nil
}

func (s *shard) add(name string) *queue {
	q := spareQueues.Get().(*queue)
	q.shard = s
	q.name = name
	if s.byName == nil {
		s.byName = map[string]*queue{}
	}
	s.byName[q.name] = q
	s.big = s.big || len(s.byName) > bigShard
	return q
}

func (s *shard) remove(q *queue) {
	delete(s.byName, q.name)
	if s.big && len(s.byName) == 0 {
		s.byName = nil
		s.big = false
	}
	// Waiters and handoffs may still look at their queue.
	if q.arrived == 0 {
		*q = queue{}
		spareQueues.Put(q)
	}
}

// awaitTurn returns what was in the way, once the caller is active or has been handed the lock.
func (c *call) awaitTurn(q *queue, place *list.Element) (reason, err error) {
	w := place.Value.(*waiter)
	c.block(q.name, false)
	err = c.wait(c.ctx, errs.ErrNoAnswer, w.called, nil)
	if err == nil || !q.leave(place) {
		// A reader that only shared another's round trip has not waited for the lock.
		c.waited = c.waited || !c.spec.Shared || w.reason != nil
		return w.reason, nil
	}
	c.waited = true
	if errors.Is(err, errs.ErrClosed) {
		return nil, err
	}
	return nil, errs.GaveUp(cmp.Or(w.reason, errs.ErrNoAnswer), c.ctx.Err())
}

// leave takes out a waiter that gives up. It returns false if the waiter has been called at the same moment: then it must
// go on, so that no lock and no turn is dropped.
func (q *queue) leave(place *list.Element) bool {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	w := place.Value.(*waiter)
	select {
	case <-w.called:
		return false
	default:
	}
	w.reason = q.reason
	q.waiting.Remove(place)
	q.advance()
	return true
}

// callers returns the number of callers that are in the queue.
func (q *queue) callers() int {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	return q.active + q.waiting.Len()
}

func (q *queue) setReason(reason error) {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	q.reason = reason
}

// finish ends an active caller's turn. lock is what it has won, or nil.
func (q *queue) finish(spec *held.Spec, lock *held.Lock) {
	q.shard.mu.Lock()
	defer q.shard.mu.Unlock()
	q.active--
	if q.sharing != nil && spec.Shared && passable(spec, q.sharing) {
		q.sharing = nil
	}
	switch {
	case lock == nil:
	case spec.Shared:
		q.share(spec, lock)
		q.reason = nil
	case q.waiting.Len() > 0:
		q.reason = &errs.Locked{Name: q.name, Holder: spec.Config.Holder}
		q.startHandoff(spec, lock)
	}
	q.advance()
}

// activate makes the caller at the head active, if it may be.
func (q *queue) activate(spec *held.Spec) bool {
	if q.active > 0 && (!spec.Shared || q.writing || q.reason != nil) {
		return false
	}
	if q.sharing != nil && passable(spec, q.sharing) {
		return false // it gets a share of the entry that is on its way
	}
	q.active++
	q.writing = !spec.Shared
	if spec.Shared && passable(spec, &spec.Config.Terms) {
		q.sharing = &spec.Config.Terms
	}
	return true
}

// advance calls the waiters that may now talk to Redis, and drops a queue that has no callers. A waiter that the current
// handoff will reach stays quiet.
func (q *queue) advance() {
	if q.handoff != nil {
		if q.handoff.next() != nil {
			return
		}
		q.handoff.timer.Stop()
		q.handoff = nil
	}
	for q.waiting.Len() > 0 && q.activate(q.waiting.Front().Value.(*waiter).spec) {
		q.call(q.waiting.Front(), nil)
	}
	if q.active == 0 {
		q.shard.remove(q)
	}
}

// call wakes a waiter: with lock, or as an active caller if that is nil.
func (q *queue) call(place *list.Element, lock *held.Lock) {
	w := q.waiting.Remove(place).(*waiter)
	if lock != nil {
		lock.Attach(w.ref)
	}
	w.reason = q.reason
	close(w.called)
}
