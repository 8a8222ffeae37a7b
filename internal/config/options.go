package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
	"github.com/quorlock/quorlock/internal/vote"
)

// Setting is an option. Its method is not exported, so that programs can neither make nor apply one.
type Setting interface{ apply(*Config) error }

type setting struct {
	name   string
	places Place
	set    func(*Config) error
}

// Option returns the option that users know by name, and may give in places.
func Option(name string, places Place, set func(*Config) error) Setting {
	return &setting{name: name, places: places, set: set}
}

func (s *setting) apply(c *Config) error {
	if s.places&c.Place == 0 {
		return fmt.Errorf("%s belongs to %s", s.name, placeNames[s.places])
	}
	if err := s.set(c); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// QuarantineOption is both backends' WithQuarantine.
func QuarantineOption(place Place, d time.Duration) Setting {
	return Option("WithQuarantine", place, func(c *Config) error {
		c.Quarantine = d
		return CheckDuration(d)
	})
}

// Defaults returns the settings of a Locker without options.
func Defaults() *Config {
	host, _ := os.Hostname()
	return &Config{
		Terms:       Terms{TTL: 10 * time.Second, Watchdog: true, DriftFactor: quorum.DefaultDriftFactor, Holder: host + ":" + strconv.Itoa(os.Getpid())},
		Quarantine:  quorum.DefaultQuarantine,
		ReplicaAcks: vote.AutoAcks,
		MaxWait:     Forever,
		Backoff:     Exponential(16*time.Millisecond, 100*time.Millisecond),
		Capacity:    Capacity{Calls: 1 << 20, Attempts: 4096, Locks: 1_000_000, Renewals: 160_000},
	}
}

// Apply returns a copy of base with the options that were given in place. Its error is ErrInvalid.
func Apply[S Setting](base *Config, place Place, opts []S) (*Config, error) {
	c := *base
	c.Place = place
	for _, opt := range opts {
		if Setting(opt) == nil {
			return nil, errs.Invalidf("an option is nil")
		}
		if err := opt.apply(&c); err != nil {
			return nil, errs.Invalid(err)
		}
	}
	if err := c.CheckTTL(c.TTL); err != nil {
		return nil, errs.Invalid(err)
	}
	return &c, nil
}

// CheckNames returns ErrInvalid unless names can be those of a lock.
func CheckNames(names ...string) error {
	switch {
	case len(names) == 0:
		return errs.Invalidf("the list of names is empty")
	case len(names) > MaxNames:
		return errs.Invalidf("%d names are above the limit of %d", len(names), MaxNames)
	}
	for _, name := range names {
		if name == "" {
			return errs.Invalidf("a name is empty")
		}
		if err := CheckText(name, MaxText); err != nil {
			return errs.Invalidf("a name is too long: %w", err)
		}
	}
	return nil
}

// Exponential returns a backoff that doubles from first to limit. Each delay is cut by up to half at random.
func Exponential(first, limit time.Duration) func(attempt int) time.Duration {
	return func(attempt int) time.Duration {
		d := min(first, limit)
		for ; attempt > 0 && d > 0 && d < limit; attempt-- {
			d += min(d, limit-d)
		}
		if d <= 0 {
			return d
		}
		return d - rand.N(d/2+1)
	}
}
