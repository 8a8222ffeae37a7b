package quorlock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/event"
)

// Option is a setting. Those given to a backend's New are the defaults of its mutexes. One that is invalid, or given in
// the wrong place, makes New or Lock return [ErrInvalid].
type Option interface{ setting }

type setting = config.Setting

// WithTTL sets the length of the lease in Redis, and so how long a crashed holder blocks others. It does not stop
// renewal. The default is 10 s.
func WithTTL(d time.Duration) Option {
	return config.Option("WithTTL", config.Anywhere, func(c *config.Config) error {
		c.TTL = d
		return nil
	})
}

// WithWatchdog turns renewal on or off. It comes every third of the TTL, or of the quarantine if that is shorter. Off gives
// a fixed lease, which [Lease.Extend] can still extend. The default is on.
func WithWatchdog(on bool) Option {
	return config.Option("WithWatchdog", config.Anywhere, func(c *config.Config) error {
		c.Watchdog = on
		return nil
	})
}

// WithMaxHold makes the lease lost d after it was acquired, renewed or not. Zero, the default, sets no limit.
func WithMaxHold(d time.Duration) Option {
	return config.Option("WithMaxHold", config.Anywhere, func(c *config.Config) error {
		c.MaxHold = min(d, config.MaxDuration)
		return config.CheckDuration(c.MaxHold)
	})
}

// WithMinHold keeps the key for d after it was acquired, through an early unlock or a crash, so that a scheduled job runs
// once even if the replicas' clocks differ. [Lease.Abort] gives the rest of that time up.
func WithMinHold(d time.Duration) Option {
	return config.Option("WithMinHold", config.Anywhere, func(c *config.Config) error {
		c.MinHold = d
		return config.CheckDuration(d)
	})
}

// WithMaxWait bounds the wait for the lock, not the work under it. Zero makes Lock act as TryLock. By default Lock waits
// until its context ends.
func WithMaxWait(d time.Duration) Option {
	return config.Option("WithMaxWait", config.Anywhere, func(c *config.Config) error {
		c.MaxWait = min(d, config.MaxDuration)
		return config.CheckDuration(c.MaxWait)
	})
}

// WithFence draws the lease's fence together with the lock, so that [Lease.Fence] neither waits nor fails for want of
// Redis. A call that cannot get the fence gives the lock back, and spends no MinHold. Read leases have no fence, and are
// not affected. The default is off.
func WithFence(on bool) Option {
	return config.Option("WithFence", config.Anywhere, func(c *config.Config) error {
		c.Fence = on
		return nil
	})
}

// WithBackoff sets the delay between attempts. The default is ExponentialBackoff(16 ms, 100 ms).
func WithBackoff(b Backoff) Option {
	return config.Option("WithBackoff", config.Anywhere, func(c *config.Config) error {
		if b == nil {
			return errors.New("it is nil")
		}
		c.Backoff = b
		return config.CheckDuration(min(b(0), 0))
	})
}

// WithDriftFactor sets the share of the TTL that is given up to clock drift, on top of 2 ms. The default is 0.01.
func WithDriftFactor(f float64) Option {
	return config.Option("WithDriftFactor", config.Anywhere, func(c *config.Config) error {
		c.DriftFactor = f
		if f >= 0 && f < 1 {
			return nil
		}
		return fmt.Errorf("%v is not from 0 up to 1", f)
	})
}

// WithNodeTimeout sets the longest wait for a node's answer. Zero, the default, means 1 s or a third of the TTL if that
// is less.
func WithNodeTimeout(d time.Duration) Option {
	return config.Option("WithNodeTimeout", config.Anywhere, func(c *config.Config) error {
		c.NodeTimeout = d
		return config.CheckDuration(d)
	})
}

// WithHolder sets what [Locker.Inspect] shows, up to 1 KiB. The default is host:pid.
func WithHolder(s string) Option {
	return config.Option("WithHolder", config.Anywhere, func(c *config.Config) error {
		c.Holder = s
		return config.CheckText(s, config.MaxHolder)
	})
}

// WithPrefix starts every key and channel with s. All users of a name need the same prefix. It belongs to New.
func WithPrefix(s string) Option {
	return config.Option("WithPrefix", config.New, func(c *config.Config) error {
		c.Prefix = s
		return config.CheckText(s, config.MaxText)
	})
}

// WithEvictionAllowed accepts a server whose maxmemory-policy can evict any key, such as allkeys-lru. When such a server
// is full it can admit a second holder, so by default it is refused. It belongs to New.
func WithEvictionAllowed(on bool) Option {
	return config.Option("WithEvictionAllowed", config.New, func(c *config.Config) error {
		c.AllowEviction = on
		return nil
	})
}

// WithObserver sends every [Event] to o. It belongs to New.
func WithObserver(o Observer) Option {
	return config.Option("WithObserver", config.New, func(c *config.Config) error {
		c.Observer = nil
		if o != nil {
			c.Observer = func(ctx context.Context, e event.Event) { o.Observe(ctx, publicEvent(e)) }
		}
		return nil
	})
}

// WithLogger logs every [Event]: losses, faults and unusually long waits and holds as warnings,
// the rest at debug level. It belongs to New.
func WithLogger(logger *slog.Logger) Option {
	return config.Option("WithLogger", config.New, func(c *config.Config) error {
		c.Logger = nil
		if logger != nil {
			c.Logger = func(ctx context.Context, e event.Event) { logEvent(ctx, logger, e) }
		}
		return nil
	})
}

// Backoff returns the delay after a failed attempt, counted from 0. It must keep no state, so that it is safe to share.
//
// Waiters are normally woken by the release. The backoff covers what sends no message: crashed holders, other
// libraries, and outages. So a waiter that can count on being woken starts at attempt 3. Delays
// below a millisecond are rounded up to one.
type Backoff func(attempt int) time.Duration

// ExponentialBackoff doubles from first to max. Each delay is cut by up to half at random.
func ExponentialBackoff(first, max time.Duration) Backoff { return config.Exponential(first, max) }

// ConstantBackoff always waits d.
func ConstantBackoff(d time.Duration) Backoff {
	return func(int) time.Duration { return d }
}
