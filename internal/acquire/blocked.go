package acquire

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/held"
)

// Blocked describes a call that is waiting.
type Blocked struct {
	Spec   *held.Spec
	Caller held.Caller
	Ctx    context.Context
	Since  time.Time
	// Name is the one that it is waiting for now. A set has those before it.
	Name string
	// Local says that it waits for other calls of this process, rather than for the holder of Name.
	Local bool

	// Snapshot fills in these. The root package documents them.
	Holds    []string
	Deadlock bool
}

// blockedCalls lists the calls that have had to wait. One that does not never comes here, and so pays nothing.
type blockedCalls struct {
	mu    sync.Mutex // guards calls, and the Blocked in each
	calls list.List  // of *blockedCall
}

type blockedCall struct {
	Blocked
	place *list.Element
	timer *time.Timer // reports a long wait; nil if nobody listens
}

// block lists the call as waiting for name, until it ends.
func (c *call) block(name string, local bool) {
	if c.spec.Internal || c.entry != nil && c.entry.Name == name && c.entry.Local == local {
		return
	}
	c.blocked.mu.Lock()
	defer c.blocked.mu.Unlock()
	if c.entry == nil {
		c.entry = &blockedCall{Blocked: Blocked{Spec: c.spec, Caller: c.caller, Ctx: c.given, Since: c.began}}
		c.entry.place = c.blocked.calls.PushBack(c.entry)
		c.reportIfLong(c.entry)
	}
	c.entry.Name = name
	c.entry.Local = local
}

// reportIfLong emits one event if b is still listed when its wait has become unusually long.
func (e *Engine) reportIfLong(b *blockedCall) {
	if e.events == nil {
		return
	}
	b.timer = time.AfterFunc(b.Spec.Config.Long()-time.Since(b.Since), func() {
		e.blocked.mu.Lock()
		defer e.blocked.mu.Unlock()
		if b.place != nil {
			e.events.Emit(b.Ctx, event.Event{
				Kind: event.LongWait, Name: b.Spec.MutexName(), Shared: b.Spec.Shared, Duration: time.Since(b.Since), Site: b.Caller.Site,
			})
		}
	})
}

func (c *call) unblock() {
	b := c.entry
	if b == nil {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	c.blocked.mu.Lock()
	defer c.blocked.mu.Unlock()
	c.blocked.calls.Remove(b.place)
	b.place = nil
}

func (bs *blockedCalls) list() []Blocked {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	blocked := make([]Blocked, 0, bs.calls.Len())
	for place := bs.calls.Front(); place != nil; place = place.Next() {
		blocked = append(blocked, place.Value.(*blockedCall).Blocked)
	}
	return blocked
}
