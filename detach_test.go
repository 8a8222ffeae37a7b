//go:build unix

package quorlock_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func (e *env) detach(lease *quorlock.Lease) string {
	e.Helper()
	token, err := lease.Detach()
	require.NoError(e, err)
	return token
}

func (e contract) ATokenResumesOnceAndIsRenewed() {
	a, b, c := e.process(shortTTL), e.process(quorlock.WithHolder("b")), e.process()
	var token string
	var fence int64
	require.NoError(e, quorlock.Do(e.ctx, a.Mutex("job"), func(ctx context.Context) error {
		lease := quorlock.LeaseFrom(ctx, "job")
		fence, token = e.fence(lease), e.detach(lease)
		e.isOnly(lease.Err(), quorlock.ErrReleased)
		return nil
	}))

	lease, err := b.Resume(e.ctx, "job", " "+token+"\r\n")
	require.NoError(e, err)
	assert.Less(e, time.Until(lease.Until()), ttl, "it keeps its TTL")
	assert.Greater(e, e.fence(lease), fence)
	_, err = c.Resume(e.ctx, "job", token)
	e.isOnly(err, quorlock.ErrLost)
	e.staysHeld(lease, c.Mutex("job"), ttl+ttl/3)

	status, err := c.Inspect(e.ctx, "job")
	require.NoError(e, err)
	assert.Equal(e, "b", status.Holder)
	e.unlock(lease)
	e.awaitNoKeys()
}

func (e contract) ASpentTokenStaysSpentIfItsKeyComesBack() {
	a := e.process()
	lease := e.lockEverywhere(a.Mutex("job"))
	value := e.Admins[0].Get(e.ctx, e.prefix+"job").Val()
	token := e.detach(lease)
	lease, err := a.Resume(e.ctx, "job", token)
	require.NoError(e, err)
	e.unlock(lease)

	for _, admin := range e.Admins { // as late copies of the first acquire would
		require.NoError(e, admin.Set(e.ctx, e.prefix+"job", value, time.Minute).Err())
	}
	_, err = a.Resume(e.ctx, "job", token)
	e.isOnly(err, quorlock.ErrLost)
}

func (e contract) AnExpiredTokenIsLost() {
	a := e.process(shortTTL)
	token := e.detach(e.lock(a.Mutex("job")))
	next := e.lock(a.Mutex("job"))
	_, err := a.Resume(e.ctx, "job", token)
	e.isOnly(err, quorlock.ErrLost)
	require.NoError(e, next.Extend(e.ctx, 0))
}

func (e contract) ABadResumeSpendsNothing() {
	a := e.process()
	token := e.detach(e.lock(a.Mutex("job")))
	for _, bad := range [][2]string{
		{"other", token}, {"", token}, {"job", ""}, {"job", "junk"}, {"job", token[:len(token)-1]}, {"job", token[:43]},
		{"job", strings.Replace(token, ".10000000000.", ".90000000000.", 1)},
	} {
		_, err := a.Resume(e.ctx, bad[0], bad[1])
		e.isOnly(err, quorlock.ErrInvalid)
	}
	_, err := a.Resume(e.ctx, "job", token)
	require.NoError(e, err)
}

func (e contract) MinHoldAndMaxHoldSurviveAResume() {
	a, b := e.process(), e.process()
	lease := e.lock(a.Mutex("job", quorlock.WithMinHold(time.Minute), quorlock.WithMaxHold(8*time.Second)))
	limit := lease.Until()
	lease, err := b.Resume(e.ctx, "job", e.detach(lease))
	require.NoError(e, err)
	assert.WithinDuration(e, limit, lease.Until(), 5*time.Millisecond)
	e.unlock(lease)
	e.refused(a.Mutex("job"))
}

func (e contract) OnlyALoneOutermostLeaseDetaches() {
	m := e.process().Mutex("job")
	outer := e.lock(m)
	inner := e.lockIn(outer.Context(e.ctx), m)
	for _, lease := range []*quorlock.Lease{inner, outer} {
		_, err := lease.Detach()
		e.isOnly(err, quorlock.ErrInvalid)
	}
	e.unlock(inner)
	e.detach(outer)
	_, err := outer.Detach()
	e.isOnly(err, quorlock.ErrReleased)
	e.isOnly(outer.Unlock(e.ctx), quorlock.ErrReleased)
	e.refused(m)
}

func (e underFaults) AResumeWhoseReplyIsDroppedSucceeds() {
	a := e.process()
	token := e.detach(e.lockEverywhere(a.Mutex("job")))
	for _, link := range a.Links {
		link.DropReplyTo("spent:")
	}
	_, err := a.Resume(e.ctx, "job", token)
	require.NoError(e, err)
}

func (e contract) OneOfSimultaneousResumesWins() {
	e.busy()
	workers := []*rig.Process{e.process(), e.process(), e.process(), e.process()}
	rounds := 45
	if len(e.Nodes) > len(e.Servers) {
		rounds = 9 // miniredis is slow
	}
	for round := range rounds {
		name := strconv.Itoa(round)
		token := e.detach(e.lockEverywhere(workers[0].Mutex(name)))
		var callers sync.WaitGroup
		start, winners := make(chan struct{}), make(chan *quorlock.Lease, len(workers))
		for _, worker := range workers[:2+round%3] {
			callers.Go(func() {
				<-start
				if lease, err := worker.Resume(e.ctx, name, token); err == nil {
					winners <- lease
				} else {
					assert.ErrorIs(e, err, quorlock.ErrLost)
				}
			})
		}
		close(start)
		callers.Wait()
		require.Len(e, winners, 1, "round %d", round)
		e.unlock(<-winners)
	}
}
