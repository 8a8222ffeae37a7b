//go:build unix

package rig

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
)

// Story has the steps of a test that uses locks as a program does. A step that goes wrong ends the test.
type Story struct {
	*testing.T
	Ctx context.Context
}

// NewStory starts a story, in parallel with others.
func NewStory(t *testing.T) Story {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience)
	t.Cleanup(cancel)
	return Story{t, ctx}
}

// Lock waits for m.
func (s Story) Lock(m quorlock.Mutex) *quorlock.Lease {
	s.Helper()
	lease, err := m.Lock(s.Ctx)
	require.NoError(s, err)
	return lease
}

// Unlock needs a confirmed release.
func (s Story) Unlock(lease *quorlock.Lease) {
	s.Helper()
	require.NoError(s, lease.Unlock(s.Ctx))
}

// Renew extends lease by its own TTL.
func (s Story) Renew(lease *quorlock.Lease) {
	s.Helper()
	require.NoError(s, lease.Extend(s.Ctx, 0))
}

// Fence returns lease's number.
func (s Story) Fence(lease *quorlock.Lease) int64 {
	s.Helper()
	n, err := lease.Fence(s.Ctx)
	require.NoError(s, err)
	return n
}

// Fails checks that TryLock gives want, and returns the whole error.
func (s Story) Fails(m quorlock.Mutex, want error) error {
	s.Helper()
	_, err := m.TryLock(s.Ctx)
	require.ErrorIs(s, err, want)
	return err
}

// FailsAtOnce checks that Lock gives up of its own accord, and returns its error.
func (s Story) FailsAtOnce(m quorlock.Mutex) error {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Ctx, Patience)
	defer cancel()
	_, err := m.Lock(ctx)
	require.ErrorIs(s, err, quorlock.ErrUnavailable)
	require.NotErrorIs(s, err, context.DeadlineExceeded)
	return err
}

// Refused checks that somebody has m.
func (s Story) Refused(m quorlock.Mutex) {
	s.Helper()
	_ = s.Fails(m, quorlock.ErrLocked)
}

// Waiter is a call of Lock in the background.
type Waiter struct {
	story  Story
	cancel context.CancelFunc
	done   chan struct{}
	lease  *quorlock.Lease
	err    error

	calm, asleep atomic.Bool
}

// Wait starts to wait for name, and returns once the waiter has polled.
func (s Story) Wait(locker *quorlock.Locker, name string) *Waiter {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Ctx)
	w := &Waiter{story: s, cancel: cancel, done: make(chan struct{})}
	var polled atomic.Bool
	m := locker.Mutex(name, quorlock.WithBackoff(func(attempt int) time.Duration {
		if attempt > 0 {
			polled.Store(true)
		}
		if w.calm.Load() {
			w.asleep.Store(true)
			return time.Hour
		}
		return 30 * time.Millisecond
	}))
	go func() {
		defer close(w.done)
		w.lease, w.err = m.Lock(ctx)
	}()
	Eventually(s, "the waiter to poll", func() bool { return polled.Load() || w.Returned() })
	require.False(s, w.Returned(), "Lock did not wait")
	return w
}

// StopPolling leaves the waiter to be woken by a message, once one of servers has a subscriber.
func (w *Waiter) StopPolling(servers ...*Server) {
	w.story.Helper()
	Eventually(w.story, "a subscription", func() bool {
		subscribers := 0
		for _, s := range servers {
			subscribers += s.Subscriptions()
		}
		return subscribers > 0
	})
	w.calm.Store(true)
	Eventually(w.story, "the last poll", w.asleep.Load)
}

// Returned reports whether Lock has returned.
func (w *Waiter) Returned() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Lease waits for the lock to be granted.
func (w *Waiter) Lease() *quorlock.Lease {
	w.story.Helper()
	Eventually(w.story, "the waiter's lease", w.Returned)
	require.NoError(w.story, w.err)
	return w.lease
}

// GiveUp ends the wait, and returns Lock's error.
func (w *Waiter) GiveUp() error {
	w.cancel()
	<-w.done
	return w.err
}

// Subscriptions returns the number of Lockers that listen for grants here.
func (s *Server) Subscriptions() int {
	return len(s.admin.PubSubChannels(context.Background(), "*__quorlock__:wake:*").Val())
}

// Section is a critical section that notices a second occupant.
type Section struct {
	Entries atomic.Int32
	inside  atomic.Int32
}

// Pass goes through the section.
func (c *Section) Pass(t assert.TestingT) {
	assert.Equal(t, int32(1), c.inside.Add(1), "two callers are inside")
	time.Sleep(200 * time.Microsecond)
	c.Entries.Add(1)
	c.inside.Add(-1)
}
