package node

import (
	"runtime"
	"time"
)

const idleAfter = 100 * time.Millisecond // a worker without work ends after one to two of these

// runInline sends one batch on the caller's goroutine, and unlocks mu.
func (l *link) runInline() {
	b := l.spare
	if l.spare = nil; b == nil {
		b = &batch{link: l}
	}
	if l.take(b) {
		l.fly(b)
		l.mu.Unlock()
		b.deliver()
		l.mu.Lock()
	}
	l.spare = b
	l.kick()
	l.noteDrained()
	l.mu.Unlock()
}

// kick makes sure that a worker is coming, if there is work and room for another batch.
func (l *link) kick() {
	if l.awake > 0 || !l.ready() {
		return
	}
	l.awake++
	if last := len(l.idle) - 1; last >= 0 {
		l.idle[last].wake <- true
		l.idle = l.idle[:last]
		return
	}
	l.workers++
	go l.work(&batch{link: l, wake: make(chan bool, 1)})
}

// work sends batches until it is dismissed. It counts as awake on entry and at the top of each turn.
func (l *link) work(b *batch) {
	l.mu.Lock()
	for {
		if !l.lone {
			l.gather()
		}
		l.awake--
		if l.take(b) {
			l.kick()
			l.fly(b)
			l.awake++
			l.mu.Unlock()
			b.deliver()
			l.mu.Lock()
		} else if !l.park(b) {
			break
		}
	}
	l.workers--
	l.noteDrained()
	l.mu.Unlock()
}

// gather yields to callers that are ready to run, for as long as they add ops. It stops early in a process so busy that
// yielding is slow.
func (l *link) gather() {
	for began, before := time.Now(), -1; l.queue.len > before && time.Since(began) < near; {
		before = l.queue.len
		l.mu.Unlock()
		runtime.Gosched()
		if l.mu.Lock(); l.queue.len >= ampleBatch {
			return
		}
	}
}

// park waits for work, and returns false if the worker should end instead. It unlocks mu meanwhile.
func (l *link) park(b *batch) bool {
	if l.node.closed.Load() {
		return false
	}
	b.parked = time.Now()
	l.idle = append(l.idle, b)
	l.arm(b.parked.Add(idleAfter))
	l.mu.Unlock()
	defer l.mu.Lock()
	return <-b.wake
}

// aside runs f on a goroutine that Close waits for.
func (l *link) aside(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workers++
	go func() {
		f()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.workers--
		l.noteDrained()
	}()
}

// dismiss ends the workers that have been idle since before the given time.
func (l *link) dismiss(since time.Time) {
	for len(l.idle) > 0 && !l.idle[0].parked.After(since) {
		l.idle[0].wake <- false
		l.idle[0], l.idle = nil, l.idle[1:]
	}
}

// drain dismisses the idle workers, and waits until deadline for the others.
func (l *link) drain(deadline time.Time) {
	drained := make(chan struct{})
	l.mu.Lock()
	l.drained = drained
	l.dismiss(time.Now())
	l.noteDrained()
	l.mu.Unlock()
	await(drained, deadline)
}

func (l *link) noteDrained() {
	if l.drained != nil && l.workers == 0 && len(l.flights) == 0 {
		close(l.drained)
		l.drained = nil
	}
}
