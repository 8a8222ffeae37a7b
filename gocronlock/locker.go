package gocronlock

import (
	"context"
	"fmt"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorlock/quorlock"
)

// earlyShare is the share of the resolution by which a timer may fire early, as it does when the clock is set back.
const earlyShare = 10

// Locker is a gocron.Locker that runs each tick of a job once, although the replicas' clocks differ.
//
// It locks "gocron:<job>:<time>", with the time by the replica's own clock, and keeps that key after the job has ended.
// A replica whose clock is behind reaches the tick later, arrives at the same name and finds it taken. The next tick has
// another name, so it is never held up.
//
// Give each job a gocron.WithName. The default is the name of its function, so two jobs with one function would count as
// one. A tick at which no replica can reach Redis is skipped.
type Locker struct {
	locker     *quorlock.Locker
	maxSkew    time.Duration
	resolution time.Duration
	now        func() time.Time
}

var _ gocron.Locker = (*Locker)(nil)

// Option is a setting of a [Locker].
type Option func(*Locker)

// WithMaxSkew sets by how much the replicas' clocks may differ. The default is one minute.
func WithMaxSkew(d time.Duration) Option { return func(l *Locker) { l.maxSkew = d } }

// WithResolution sets the unit of the time in a lock's name, which must be the same in all replicas. The default is one
// second, which suits any schedule.
//
// gocron does not say when a job was due. So a replica that is over nine tenths of the unit late, because it was paused or
// gocron queued the job, takes the tick for a later one and runs it again. If all jobs are due on whole minutes, one
// minute allows for 54 s.
func WithResolution(d time.Duration) Option { return func(l *Locker) { l.resolution = d } }

// WithClock sets the clock, for a scheduler that has gocron.WithClock. The default is [time.Now].
func WithClock(now func() time.Time) Option { return func(l *Locker) { l.now = now } }

// NewLocker returns a Locker that keeps its locks in locker. A bad option is [quorlock.ErrInvalid].
func NewLocker(locker *quorlock.Locker, opts ...Option) (*Locker, error) {
	l := &Locker{locker: locker, maxSkew: time.Minute, resolution: time.Second, now: time.Now}
	for _, opt := range opts {
		opt(l)
	}
	switch {
	case l.locker == nil || l.now == nil:
		return nil, fmt.Errorf("%w: gocronlock.NewLocker needs a Locker and a clock", quorlock.ErrInvalid)
	case l.maxSkew < 0:
		return nil, fmt.Errorf("%w: WithMaxSkew: %v is negative", quorlock.ErrInvalid, l.maxSkew)
	case l.resolution <= 0 || l.resolution%time.Second != 0:
		return nil, fmt.Errorf("%w: WithResolution: %v is not one or more whole seconds", quorlock.ErrInvalid, l.resolution)
	}
	return l, nil
}

// Lock takes the current tick of job. It returns [quorlock.ErrLocked] if another replica has taken it.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	tick := l.now().Add(l.resolution / earlyShare).Truncate(l.resolution)
	name := "gocron:" + job + ":" + tick.UTC().Format(time.RFC3339)
	lease, err := l.locker.Mutex(name, quorlock.WithMinHold(l.maxSkew+l.resolution)).TryLock(ctx)
	if err != nil {
		return nil, err
	}
	return lease, nil
}
