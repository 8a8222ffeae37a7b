package watchdog_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/watchdog"
)

const (
	ms = time.Millisecond
	s  = time.Second
)

// call is one call to a target, at a time since the test began.
type call struct {
	at    time.Duration
	cause error // nil for Renew
}

func renew(at time.Duration) call   { return call{at, nil} }
func expired(at time.Duration) call { return call{at, watchdog.ErrExpired} }

// world is a Dog on a fake clock.
type world struct {
	*testing.T
	watchdog.Dog
	start time.Time
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, start: time.Now()}
		defer w.Close()
		test(w)
	})
}

func (w *world) now() time.Duration { return time.Since(w.start) }

func (w *world) runTo(at time.Duration) {
	time.Sleep(at - w.now())
	synctest.Wait()
}

// term takes 0 as renewAt for never.
func (w *world) term(renewAt, until time.Duration) watchdog.Term {
	term := watchdog.Term{Until: w.start.Add(until)}
	if renewAt != 0 {
		term.RenewAt = w.start.Add(renewAt)
	}
	return term
}

// watch starts a target that calls answer, if there is one, from Renew.
func (w *world) watch(renewAt, until time.Duration, answer func(*watchdog.Watch)) *target {
	tg := &target{world: w, answer: answer}
	var err error
	tg.Watch, err = w.Watch(tg, w.term(renewAt, until))
	require.NoError(w, err)
	return tg
}

type target struct {
	*watchdog.Watch
	world  *world
	answer func(*watchdog.Watch)

	mu  sync.Mutex
	log []call
}

func (tg *target) Renew(w *watchdog.Watch) {
	if tg.record(nil); tg.answer != nil {
		tg.answer(w)
	}
}

func (tg *target) Ended(cause error) { tg.record(cause) }

func (tg *target) record(cause error) {
	tg.mu.Lock()
	defer tg.mu.Unlock()
	tg.log = append(tg.log, call{tg.world.now(), cause})
}

func (tg *target) calls() []call {
	tg.mu.Lock()
	defer tg.mu.Unlock()
	return slices.Clone(tg.log)
}

func TestRenewsWhenEachTermSays(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := w.watch(3*s, 9*s, func(watch *watchdog.Watch) { watch.Renewed(w.term(w.now()+4*s, w.now()+9*s)) })
		w.runTo(16 * s)
		assert.Equal(w, []call{renew(3 * s), renew(7 * s), renew(11 * s), renew(15 * s)}, tg.calls())
		assert.Equal(w, w.start.Add(24*s), tg.Until())
	})
}

func TestExpiresOnTimeWithoutARenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		unanswered, never, tooLate := w.watch(3*s, 9*s, nil), w.watch(0, 2*s, nil), w.watch(5*s, s, nil)
		w.runTo(time.Hour)
		assert.Equal(w, []call{renew(3 * s), expired(9 * s)}, unanswered.calls())
		assert.Equal(w, []call{expired(2 * s)}, never.calls())
		assert.Equal(w, []call{expired(s)}, tooLate.calls())
	})
}

func TestFailedRenewalIsRetriedEverSoonerUntilExpiry(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := w.watch(s, 4*s, (*watchdog.Watch).Failed)
		w.runTo(time.Hour)
		calls := tg.calls()
		last := len(calls) - 1
		require.Greater(w, last, 10)
		assert.Equal(w, []call{renew(s), renew(1250 * ms), renew(1500 * ms)}, calls[:3])
		assert.Contains(w, calls, renew(2250*ms+1750*ms/8))
		assert.Equal(w, 2*ms, calls[last-1].at-calls[last-2].at)
		assert.Equal(w, expired(4*s), calls[last])
	})
}

func TestRetryThatSucceedsSavesTheTarget(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := w.watch(s, 4*s, nil)
		w.runTo(s)
		tg.Failed()
		w.runTo(3 * s)
		assert.True(w, tg.Renewed(w.term(0, 9*s)))
		w.runTo(time.Hour)
		assert.Equal(w, []call{renew(s), renew(1250 * ms), expired(9 * s)}, tg.calls())
	})
}

func TestLateRenewalDoesNotCount(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := w.watch(s, 4*s, nil)
		w.runTo(4 * s)
		assert.False(w, tg.Renewed(w.term(5*s, 9*s)))
		tg.Failed()
		w.runTo(time.Hour)
		assert.Equal(w, []call{renew(s), expired(4 * s)}, tg.calls())
		assert.Equal(w, w.start.Add(4*s), tg.Until())
	})
}

func TestLateRenewalDoesNotCountEvenBeforeTheTimerFires(t *testing.T) {
	inWorld(t, func(w *world) {
		for range 100 { // a fake clock cannot hold a timer back, so race it
			tg := w.watch(0, w.now(), nil)
			require.False(w, tg.Renewed(w.term(0, time.Hour)))
		}
	})
}

func TestRenewalNeverShortens(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := w.watch(s, 9*s, nil)
		w.runTo(s)
		assert.True(w, tg.Renewed(w.term(2*s, 3*s)))
		w.runTo(time.Hour)
		assert.Equal(w, []call{renew(s), renew(2 * s), expired(9 * s)}, tg.calls())
	})
}

func TestShortenOnlyBringsTheEndForward(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, c := range []struct {
			to   time.Duration
			want []call
		}{
			{2 * s, []call{expired(2 * s)}},
			{5 * s, []call{renew(3 * s), expired(5 * s)}},
			{time.Minute, []call{renew(3 * s), expired(9 * s)}},
		} {
			tg := w.watch(3*s, 9*s, nil)
			tg.Shorten(w.start.Add(c.to))
			defer func() { assert.Equal(w, c.want, tg.calls()) }()
		}
		w.runTo(time.Hour)
	})
}

func TestAWatchForEverCanBeShortened(t *testing.T) {
	inWorld(t, func(w *world) {
		tg := &target{world: w}
		watch, err := w.Watch(tg, watchdog.Term{Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)})
		require.NoError(w, err)
		watch.Shorten(w.start.Add(s))
		w.runTo(time.Hour)
		assert.Equal(w, []call{expired(s)}, tg.calls())
	})
}

// A term that was read from a server has no monotonic reading. Later terms must not depend on the wall clock for that.
func TestARenewalKeepsItsMonotonicReading(t *testing.T) {
	var dog watchdog.Dog
	defer dog.Close()
	now := time.Now() // a fake clock has no such reading
	watch, err := dog.Watch(&target{world: &world{}}, watchdog.Term{Until: now.Add(time.Hour).Round(0)})
	require.NoError(t, err)
	until := now.Add(2 * time.Hour)
	require.True(t, watch.Renewed(watchdog.Term{Until: until}))
	assert.Equal(t, until, watch.Until())
}

func TestStopEndsOneWatchSilently(t *testing.T) {
	inWorld(t, func(w *world) {
		stopped, fromRenew, other := w.watch(s, 2*s, nil), w.watch(s, 2*s, (*watchdog.Watch).Stop), w.watch(0, 3*s, nil)
		stopped.Stop()
		stopped.Stop()
		assert.False(w, stopped.Renewed(w.term(s, 9*s)))
		w.runTo(time.Hour)
		w.Close()
		assert.Empty(w, stopped.calls())
		assert.Equal(w, []call{renew(s)}, fromRenew.calls())
		assert.Equal(w, []call{expired(3 * s)}, other.calls())
	})
}

func TestCloseEndsEveryWatchOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		over, live := w.watch(0, s, nil), w.watch(3*s, 9*s, nil)
		w.runTo(2 * s)
		w.Close()
		w.Close()
		assert.False(w, live.Renewed(w.term(3*s, 9*s)))
		live.Stop()
		_, err := w.Watch(live, w.term(3*s, 9*s))
		assert.ErrorIs(w, err, watchdog.ErrClosed)
		w.runTo(time.Hour)
		assert.Equal(w, []call{expired(s)}, over.calls())
		assert.Equal(w, []call{{2 * s, watchdog.ErrClosed}}, live.calls())
	})
}

func TestManyWatchesNeedNoGoroutines(t *testing.T) {
	inWorld(t, func(w *world) {
		limit := runtime.NumGoroutine() + 10
		targets := make([]*target, 100_000)
		due := func(i int) time.Duration { return s + time.Duration(i%1000)*ms }
		for i := range targets {
			targets[i] = w.watch(due(i), due(i)+5*s, nil)
		}
		for _, at := range []time.Duration{0, 3 * s, time.Hour} {
			w.runTo(at)
			assert.Less(w, runtime.NumGoroutine(), limit)
		}
		for i, tg := range targets {
			require.True(w, slices.Equal([]call{renew(due(i)), expired(due(i) + 5*s)}, tg.calls()), "watch %d", i)
		}
	})
}

// model is one watch, with no heap and no timer.
type model struct {
	renewAt, until time.Duration // renewAt is 0 for never
	over           bool
	calls          []call
}

func (m *model) run(from, to time.Duration) {
	if at := max(m.renewAt, from); !m.over && m.renewAt != 0 && at <= to && at < m.until {
		m.calls, m.renewAt = append(m.calls, renew(at)), 0
	}
	if !m.over && m.until <= to {
		m.calls, m.over = append(m.calls, expired(max(m.until, from))), true
	}
}

func TestAgreesWithANaiveModel(t *testing.T) {
	for seed := range uint64(50) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) { compare(w, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func compare(w *world, random *rand.Rand) {
	var targets []*target
	var models []*model
	w.runTo(s)
	// A coarse grid makes ties common, and some times are in the past.
	soon := func(steps int) time.Duration { return w.now() + time.Duration(random.IntN(steps)-2)*50*ms }
	for range 400 {
		now, renewAt, until := w.now(), soon(20), soon(60)
		if random.IntN(5) == 0 {
			renewAt = 0
		}
		i := len(targets) - 1 - random.IntN(12) // mostly those that are still live
		switch op := random.IntN(10); {
		case i < 0 || op < 2:
			targets, models = append(targets, w.watch(renewAt, until, nil)), append(models, &model{renewAt: renewAt, until: until})
		case op < 6:
			m := models[i]
			require.Equal(w, !m.over, targets[i].Renewed(w.term(renewAt, until)))
			if !m.over {
				m.renewAt, m.until = renewAt, max(m.until, until)
			}
		case op < 8:
			targets[i].Failed()
			models[i].renewAt = now + min(max((models[i].until-now)/8, 2*ms), 250*ms)
		case op < 9:
			if targets[i].Shorten(w.start.Add(until)); !models[i].over {
				models[i].until = min(models[i].until, until)
			}
		default:
			targets[i].Stop()
			models[i].over = true
		}
		w.runTo(now + time.Duration(random.IntN(3))*50*ms)
		for _, m := range models {
			m.run(now, w.now())
		}
	}
	w.Close()
	for i, m := range models {
		if !m.over {
			m.calls = append(m.calls, call{w.now(), watchdog.ErrClosed})
		}
		require.Equal(w, m.calls, targets[i].calls(), "watch %d", i)
		require.Equal(w, w.start.Add(m.until), targets[i].Until(), "watch %d", i)
	}
}
