//go:build unix

package gocronlock_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/gocronlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/locktest"
)

func TestMain(m *testing.M) {
	rig.Widen()
	m.Run()
}

// skewed is the real clock, set wrong.
type skewed struct {
	clockwork.Clock
	by time.Duration
}

func (c skewed) Now() time.Time { return c.Clock.Now().Add(c.by) }

// record collects values from several schedulers.
type record[T any] struct {
	mu     sync.Mutex
	values []T
}

func (r *record[T]) add(value T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values)
}

// schedule starts a scheduler with one job, and returns what stops it.
func schedule(t *testing.T, when gocron.JobDefinition, job func(), opts ...gocron.SchedulerOption) (stop func()) {
	scheduler, err := gocron.NewScheduler(opts...)
	require.NoError(t, err)
	_, err = scheduler.NewJob(when, gocron.NewTask(job), gocron.WithName("report"))
	require.NoError(t, err)
	scheduler.Start()
	stop = sync.OnceFunc(func() { assert.NoError(t, scheduler.Shutdown()) })
	t.Cleanup(stop)
	return stop
}

func TestSchedulersWithSkewedClocksRunEachTickOnce(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]struct {
		nodes  int
		cron   string
		period int64
		skews  []time.Duration
	}{
		"every second, single":         {1, "* * * * * *", 1, []time.Duration{0, 1300 * time.Millisecond, -1600 * time.Millisecond}},
		"every second, quorum":         {3, "* * * * * *", 1, []time.Duration{0, 1300 * time.Millisecond, -1600 * time.Millisecond}},
		"every second, without a skew": {3, "* * * * * *", 1, []time.Duration{0, 0, 0}},
		"every two seconds":            {3, "*/2 * * * * *", 2, []time.Duration{0, 2500 * time.Millisecond, -time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := rig.Real(t, setup.nodes)
			var runs record[int64]
			var stops []func()
			for _, skew := range setup.skews {
				clock := skewed{clockwork.NewRealClock(), skew}
				locker, err := gocronlock.NewLocker(fleet.Process().Locker, gocronlock.WithClock(clock.Now))
				require.NoError(t, err)
				job := func() { runs.add(clock.Now().Unix() / setup.period) }
				stops = append(stops, schedule(t, gocron.CronJob(setup.cron, true), job,
					gocron.WithClock(clock), gocron.WithDistributedLocker(locker)))
			}
			// By then the slower clocks have passed ticks that the fastest ran.
			enough := int(6/setup.period) + 1
			rig.Eventually(t, "the runs", func() bool { return len(runs.all()) >= enough })
			stops[1]()
			rig.Eventually(t, "the others to take over", func() bool { return len(runs.all()) >= enough+2 })
			ticks := slices.Sorted(slices.Values(runs.all()))
			for i, tick := range ticks {
				require.Equal(t, ticks[0]+int64(i), tick, "a tick is repeated or missing in %v", ticks)
			}
		})
	}
}

func TestTimerThatIsEarlyOrLateFindsItsTickTaken(t *testing.T) {
	t.Parallel()
	due := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, unit := range []time.Duration{time.Second, time.Minute} {
		now := due
		locker, err := gocronlock.NewLocker(locktest.New(t), gocronlock.WithResolution(unit),
			gocronlock.WithClock(func() time.Time { return now }))
		require.NoError(t, err)
		lock, err := locker.Lock(t.Context(), "report")
		require.NoError(t, err)
		require.NoError(t, lock.Unlock(t.Context()))

		for _, now = range []time.Time{due.Add(-unit / 20), due.Add(unit * 8 / 10), due.In(time.FixedZone("east", 19800))} {
			lock, err = locker.Lock(t.Context(), "report")
			assert.ErrorIs(t, err, quorlock.ErrLocked, now)
			assert.Equal(t, gocron.Lock(nil), lock)
		}
		_, err = locker.Lock(t.Context(), "another job")
		require.NoError(t, err)
		now = due.Add(unit)
		_, err = locker.Lock(t.Context(), "report")
		require.NoError(t, err)
	}
}

func TestTickIsKeptForTheSkew(t *testing.T) {
	t.Parallel()
	locks := locktest.New(t)
	locker, err := gocronlock.NewLocker(locks, gocronlock.WithMaxSkew(time.Hour),
		gocronlock.WithClock(func() time.Time { return time.Unix(0, 0) }))
	require.NoError(t, err)
	lock, err := locker.Lock(t.Context(), "report")
	require.NoError(t, err)
	require.NoError(t, lock.Unlock(t.Context()))
	status, err := locks.Inspect(t.Context(), "gocron:report:1970-01-01T00:00:00Z")
	require.NoError(t, err)
	assert.Greater(t, status.TTL, 59*time.Minute)
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for _, opt := range []gocronlock.Option{
		gocronlock.WithMaxSkew(-1), gocronlock.WithResolution(0), gocronlock.WithResolution(time.Millisecond), gocronlock.WithClock(nil),
	} {
		_, err := gocronlock.NewLocker(locktest.New(t), opt)
		assert.ErrorIs(t, err, quorlock.ErrInvalid)
	}
	_, err := gocronlock.NewLocker(nil)
	assert.ErrorIs(t, err, quorlock.ErrInvalid)
	assert.ErrorIs(t, gocronlock.NewElector(nil).IsLeader(t.Context()), quorlock.ErrInvalid)
}
