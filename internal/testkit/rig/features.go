//go:build unix

package rig

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
)

// UseEverything takes two Lockers through every feature, on names that start with name.
func (s Story) UseEverything(a, b *quorlock.Locker, name string) {
	s.Helper()
	first := s.Lock(a.Mutex(name))
	s.Refused(b.Mutex(name))
	s.Renew(first)
	fence := s.Fence(first)
	status, err := b.Inspect(s.Ctx, name)
	require.NoError(s, err)
	require.True(s, status.Held)

	require.ErrorIs(s, s.Wait(b, name).GiveUp(), quorlock.ErrLocked)
	waiter := s.Wait(b, name)
	queue, err := a.Queue(s.Ctx, name)
	require.NoError(s, err)
	require.NotEmpty(s, queue)
	s.Unlock(first)
	second := waiter.Lease()
	require.Greater(s, s.Fence(second), fence)

	token, err := second.Detach()
	require.NoError(s, err)
	resumed, err := a.Resume(s.Ctx, name, token)
	require.NoError(s, err)
	s.Unlock(resumed)

	readers := []*quorlock.Lease{s.Lock(a.RWMutex(name).RLocker()), s.Lock(b.RWMutex(name).RLocker())}
	s.Refused(a.Mutex(name))
	status, err = a.Inspect(s.Ctx, name)
	require.NoError(s, err)
	require.Equal(s, 2, status.Readers)
	for _, reader := range readers {
		s.Renew(reader)
		s.Unlock(reader)
	}

	both := s.Lock(a.MultiMutex([]string{name, name + "2"}, quorlock.WithMinHold(time.Minute)))
	require.Greater(s, s.Fence(both), fence)
	s.Unlock(both)
	s.Refused(b.Mutex(name))
	require.NoError(s, b.ForceUnlock(s.Ctx, name))
	fenced := s.Lock(b.Mutex(name, quorlock.WithFence(true)))
	require.Greater(s, s.Fence(fenced), fence)
	s.useSlots(a, b, name)
	s.Unlock(fenced)
}

// useSlots takes a semaphore's slots, and any one of two names. b holds name.
func (s Story) useSlots(a, b *quorlock.Locker, name string) {
	s.Helper()
	slots := []*quorlock.Lease{s.Lock(a.Semaphore(name, 2)), s.Lock(b.Semaphore(name, 2))}
	s.Refused(a.Semaphore(name, 2))
	for _, slot := range slots {
		s.Fence(slot)
		s.Unlock(slot)
	}
	free := s.Lock(a.AnyMutex([]string{name, name + "3"}))
	require.Equal(s, name+"3", free.Name())
	s.Unlock(free)
}

// HandOver checks that a release reaches a waiter by message. Its subscription is on one of servers.
func (s Story) HandOver(a, b *quorlock.Locker, name string, servers ...*Server) {
	s.Helper()
	held := s.Lock(a.Mutex(name))
	waiter := s.Wait(b, name)
	waiter.StopPolling(servers...)
	s.Unlock(held)
	s.Unlock(waiter.Lease())
}
