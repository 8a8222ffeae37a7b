// Package config holds the settings that the options of quorlock and of its backends write.
package config

import (
	"fmt"
	"time"

	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// Limits.
const (
	MaxText     = 16 << 10 // bytes in a name or a prefix
	MaxHolder   = 1 << 10  // bytes
	MaxNames    = 10_000   // in one MultiMutex or AnyMutex, and slots in one Semaphore
	MaxDuration = 100_000 * time.Hour
)

// Forever is the MaxWait that waits until the context ends.
const Forever time.Duration = -1

// Place is where options are given.
type Place uint8

// The places.
const (
	Single Place = 1 << iota
	Redlock
	Mutex

	New      = Single | Redlock
	Anywhere = New | Mutex
)

var placeNames = map[Place]string{Single: "single.New", Redlock: "redlock.New", New: "New"}

// Terms are the settings that shape a lease. A lease passes between local callers only if theirs are equal.
type Terms struct {
	TTL         time.Duration
	Watchdog    bool
	MaxHold     time.Duration // 0 for none
	MinHold     time.Duration
	DriftFactor float64
	NodeTimeout time.Duration // 0 for the default
	Holder      string
}

// Config is the result of applying options.
type Config struct {
	Place   Place // of the latest options
	Backend Place
	Terms
	MaxWait time.Duration
	Backoff func(attempt int) time.Duration
	Fence   bool

	Prefix        string
	Observer      event.Listener
	Logger        event.Listener
	Capacity      Capacity
	ReplicaAcks   int
	Quarantine    time.Duration
	AllowEviction bool
}

// Capacity is how much work a Locker takes on.
type Capacity struct {
	Calls    int // in progress; more are refused
	Attempts int // sent and not yet decided; more wait
	Locks    int // held; more are refused
	Renewals int // a second, each node counted; more locks are refused
}

// RenewEvery is the time from one renewal of a lock to the next.
func (c *Config) RenewEvery(ttl time.Duration) time.Duration { return c.Guard().RenewEvery(ttl) }

// Guard returns the restart guard.
func (c *Config) Guard() quorum.Guard {
	return quorum.Guard{Quarantine: c.Quarantine, Single: c.Backend == Single}
}

// Long is the time after which a wait or a hold is unusual enough to report.
func (t *Terms) Long() time.Duration { return 3 * t.TTL }

// Drift is the part of ttl that is given up to clock drift.
func (t *Terms) Drift(ttl time.Duration) time.Duration { return quorum.Drift(ttl, t.DriftFactor) }

// Until is the end of the validity that a vote sent at the given time grants.
func (t *Terms) Until(sent time.Time, ttl time.Duration) time.Time {
	return quorum.ValidUntil(sent, ttl, t.DriftFactor)
}

// Covering returns the shortest TTL whose validity is d, or ttl if that is shorter.
func (t *Terms) Covering(d, ttl time.Duration) time.Duration {
	return quorum.TTLFor(d, ttl, t.DriftFactor)
}

// KeyLife is how long a key is set for, to give a first term of ttl.
func (t *Terms) KeyLife(ttl time.Duration) time.Duration { return max(ttl, t.MinHold) }

// FullEnough is the validity that a new lease must have left: 90% of ttl, unless the drift margin leaves no room.
func (t *Terms) FullEnough(ttl time.Duration) time.Duration {
	return min(ttl-ttl/10, ttl-t.Drift(ttl)-ttl/20)
}

// Timeout is the longest wait for a node's answer, for a lease of the given TTL.
func (t *Terms) Timeout(ttl time.Duration) time.Duration {
	if t.NodeTimeout > 0 {
		return t.NodeTimeout
	}
	return min(time.Second, ttl/3)
}

// Timeouts is Timeout, and how far it stretches for a slow server unless the user has set it.
func (t *Terms) Timeouts(ttl time.Duration) vote.Timeouts {
	usual := t.Timeout(ttl)
	if t.NodeTimeout > 0 {
		return vote.Timeouts{Usual: usual, Longest: usual}
	}
	return vote.Timeouts{Usual: usual, Longest: max(usual, min(ttl/2, 5*time.Second))}
}

// CheckTTL says why ttl cannot be used, if it cannot.
func (t *Terms) CheckTTL(ttl time.Duration) error {
	if err := CheckDuration(ttl); err != nil {
		return fmt.Errorf("TTL: %w", err)
	}
	if ttl <= t.Drift(ttl) {
		return fmt.Errorf("a TTL of %v does not outlast its drift margin of %v", ttl, t.Drift(ttl))
	}
	return nil
}

// CheckDuration refuses a duration that is negative or above the limit.
func CheckDuration(d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("%v is negative", d)
	case d > MaxDuration:
		return fmt.Errorf("%v is above the limit of %v", d, MaxDuration)
	}
	return nil
}

// CheckText refuses a text above its limit.
func CheckText(s string, limit int) error {
	if len(s) > limit {
		return fmt.Errorf("%d bytes are above the limit of %d", len(s), limit)
	}
	return nil
}
