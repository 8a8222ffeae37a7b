//go:build unix

package quorlock_test

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e contract) ReadersOverlapAndAWriterExcludesEverybody() {
	a, b := e.process().RWMutex("doc"), e.process().RWMutex("doc")
	readers := []*quorlock.Lease{e.lock(a.RLocker()), e.lock(a.RLocker()), e.try(b.RLocker())}
	for _, reader := range readers {
		e.refused(b)
		require.NoError(e, reader.Extend(e.ctx, 0))
		e.unlock(reader)
	}
	writer := e.lock(b)
	e.refused(a.RLocker())
	e.refused(a)
	e.unlock(writer)
	e.awaitNoKeys()
}

func (e contract) AWaitingWriterBlocksNewReadersButNotNestedOnes() {
	a, b, c := e.process(longTTL), e.process(longTTL), e.process(longTTL)
	read := a.RWMutex("doc").RLocker()
	reader := e.lockEverywhere(read)
	writer := lockLater(e.ctx, b.Mutex("doc", noPolling))
	e.awaitWaiters(a, "doc", 1)
	var later []<-chan outcome
	for range 3 {
		later = append(later, lockLater(e.ctx, c.RWMutex("doc", noPolling).RLocker()))
	}

	e.refused(read)
	e.unlock(e.lockIn(reader.Context(e.ctx), read))
	e.unlock(reader)
	e.unlock(e.acquired(writer))
	for _, waiter := range later {
		e.acquired(waiter) // all at once
	}
}

func (e contract) NeitherReadersNorWritersStarve() {
	e.busy()
	var writers, readers, reads, writes atomic.Int32
	ctx, stop := context.WithCancel(e.ctx)
	var callers sync.WaitGroup
	loop := func(m quorlock.Mutex, work func()) {
		callers.Go(func() {
			for ctx.Err() == nil {
				_ = quorlock.Do(ctx, m, func(context.Context) error { work(); return nil })
			}
		})
	}
	for _, p := range []*rig.Process{e.process(), e.process()} {
		for range 3 {
			loop(p.RWMutex("doc").RLocker(), func() {
				readers.Add(1)
				assert.Zero(e, writers.Load())
				time.Sleep(5 * time.Millisecond)
				readers.Add(-1)
				reads.Add(1)
			})
		}
	}
	for _, p := range []*rig.Process{e.process(), e.process()} {
		loop(p.RWMutex("doc"), func() {
			assert.EqualValues(e, 1, writers.Add(1))
			time.Sleep(time.Millisecond)
			assert.Zero(e, readers.Load())
			writers.Add(-1)
			writes.Add(1)
		})
	}
	e.eventually("readers to have turns", func() bool { return reads.Load() > 12 })
	seen := writes.Load()
	e.eventually("writers to have turns", func() bool { return writes.Load() > seen+5 })
	seen = reads.Load()
	e.eventually("readers to have more", func() bool { return reads.Load() > seen+12 })
	stop()
	callers.Wait()
}

func (e contract) ADeadReaderExpiresWhileOthersRenew() {
	a, b, c := e.process(shortTTL), e.process(shortTTL), e.process(shortTTL)
	e.lock(a.RWMutex("doc").RLocker())
	reader := e.lock(b.RWMutex("doc").RLocker())
	require.NoError(e, a.Close())
	time.Sleep(2 * ttl)
	status, err := c.Inspect(e.ctx, "doc")
	require.NoError(e, err)
	assert.Equal(e, 1, status.Readers)
	e.refused(c.Mutex("doc"))
	e.unlock(reader)
	e.try(c.Mutex("doc"))
}

func (e contract) AShortReaderDoesNotCutALongOneShort() {
	a := e.process(longTTL)
	long := e.lock(a.RWMutex("doc", fixed).RLocker())
	e.lock(a.RWMutex("doc", shortTTL, fixed).RLocker())
	e.staysHeld(long, a.Mutex("doc"), ttl+ttl/4)
}

func (e contract) ReadsNestInAWriteSideBySideButNotTheReverse() {
	rw := e.process().RWMutex("doc")
	writer := e.lock(rw)
	ctx := quorlock.Share(writer.Context(e.ctx))
	first, second := e.lockIn(ctx, rw.RLocker()), e.lockIn(ctx, rw.RLocker())

	_, err := rw.TryLock(ctx)
	e.isOnly(err, quorlock.ErrLocked)
	_, err = rw.Lock(first.Context(ctx))
	e.isOnly(err, quorlock.ErrInvalid)
	_, err = first.Fence(e.ctx)
	e.isOnly(err, quorlock.ErrInvalid)
	e.unlock(first)
	e.unlock(second)

	nested := e.lockIn(ctx, rw)
	waiting := []<-chan outcome{lockLater(ctx, rw.RLocker()), lockLater(ctx, rw.RLocker())}
	time.Sleep(20 * time.Millisecond)
	e.unlock(nested)
	first, second = e.acquired(waiting[0]), e.acquired(waiting[1])
	for _, lease := range []*quorlock.Lease{first, second, writer} {
		e.unlock(lease)
	}
	_, err = e.lock(rw.RLocker()).Detach()
	e.isOnly(err, quorlock.ErrInvalid)
}

func (e contract) AReaderWhoseKeyIsRemovedIsLost() {
	a := e.process()
	reader := e.lockEverywhere(a.RWMutex("doc").RLocker())
	e.Delete(e.prefix + "doc")
	other := e.lock(a.RWMutex("doc").RLocker())
	e.isOnly(reader.Extend(e.ctx, 0), quorlock.ErrLost)
	e.isOnly(reader.Unlock(e.ctx), quorlock.ErrLost)
	require.NoError(e, other.Extend(e.ctx, 0))
}

func (e contract) ReadersThatWaitTogetherShareAnEntry() {
	a, b := e.process(longTTL), e.process(shortTTL)
	writer := e.lock(a.Mutex("doc"))
	read := b.RWMutex("doc").RLocker()
	ctx, cancel := context.WithCancel(e.ctx)
	quitter := lockLater(ctx, read)
	e.awaitWaiters(a, "doc", 1)
	var waiters []<-chan outcome
	for range 20 {
		waiters = append(waiters, lockLater(e.ctx, read))
	}
	bounded := lockLater(e.ctx, b.RWMutex("doc", quorlock.WithMaxHold(time.Minute)).RLocker())
	e.awaitBlocked(b, 22)
	cancel() // the one that was asking for all
	require.ErrorIs(e, receive(e.env, quitter).err, context.Canceled)

	e.unlock(writer)
	var readers []*quorlock.Lease
	for _, waiter := range waiters {
		readers = append(readers, e.acquired(waiter))
	}
	e.unlock(e.acquired(bounded))
	e.eventually("one entry", func() bool { status, _ := a.Inspect(e.ctx, "doc"); return status.Readers == 1 })

	last := readers[7]
	for _, reader := range readers {
		if reader != last {
			e.unlock(reader)
		}
	}
	e.staysHeld(last, a.Mutex("doc"), ttl+ttl/4)
	e.unlock(last)
	e.awaitNoKeys()
}

func (e contract) AReaderSharesNoEntryPastALocalWriter() {
	a, b := e.process(longTTL), e.process(longTTL)
	holder := e.lock(a.Mutex("doc"))
	rw := b.RWMutex("doc")
	var waiters []<-chan outcome
	for i, m := range []quorlock.Mutex{rw.RLocker(), rw, rw.RLocker()} {
		waiters = append(waiters, lockLater(e.ctx, m))
		e.awaitBlocked(b, i+1)
	}
	for _, waiter := range waiters {
		e.unlock(holder)
		holder = e.acquired(waiter)
	}
}

func (e contract) TheLossOfASharedEntryReachesEveryReader() {
	a, b := e.process(), e.process()
	writer := e.lock(a.Mutex("doc"))
	read := b.RWMutex("doc").RLocker()
	first, second := lockLater(e.ctx, read), lockLater(e.ctx, read)
	e.awaitBlocked(b, 2)
	e.unlock(writer)
	readers := []*quorlock.Lease{e.acquired(first), e.acquired(second)}
	e.eventually("the loss", func() bool {
		e.Delete(e.prefix + "doc")
		return readers[0].Extend(e.ctx, 0) != nil
	})
	for _, reader := range readers {
		e.awaitEnd(reader, quorlock.ErrLost)
	}
}
