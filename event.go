package quorlock

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/quorlock/quorlock/internal/event"
)

// Observer receives a Locker's events, for metrics, traces and logs.
//
// Each Locker's events arrive one at a time and in order, on a goroutine of their own and a little after they
// happened, so a slow Observer delays no lock. If it falls 65,536 events behind, later ones are dropped and counted.
type Observer interface {
	// Observe handles e. ctx is that of the call which caused it, if there was one, and may have ended.
	Observe(ctx context.Context, e Event)
}

// ObserverFunc makes a function an Observer.
type ObserverFunc func(ctx context.Context, e Event)

// Observe calls f.
func (f ObserverFunc) Observe(ctx context.Context, e Event) { f(ctx, e) }

// EventKind says what happened.
type EventKind string

// The kinds of event. A nested lease causes none. Each EventAcquired is followed by exactly one EventReleased or
// EventLost with the same ID, which comes before the EventAcquired of the Locker's next holder. A MultiMutex has those
// three for each of its names.
const (
	// EventAcquired: Lock, TryLock or Resume succeeded. Duration is how long the call took.
	EventAcquired EventKind = "acquired"
	// EventRefused: Lock, TryLock or Resume failed with Err. Duration is how long the call took.
	EventRefused EventKind = "refused"
	// EventWaited: Lock had to wait, and took Duration in all. It comes just before its EventAcquired or EventRefused.
	EventWaited EventKind = "waited"
	// EventRenewed: a renewal ended after Duration. Err is set if it failed and can be tried again.
	EventRenewed EventKind = "renewed"
	// EventLost: a lease was lost, or its Locker closed, after it was held for Duration. Err says which.
	EventLost EventKind = "lost"
	// EventReleased: a lease was unlocked or detached after Duration. Err is set if Redis did not confirm it.
	EventReleased EventKind = "released"
	// EventLongWait: a Lock that was called at Site has been waiting for three TTLs. It comes once for each call.
	EventLongWait EventKind = "long_wait"
	// EventLongHold: a lease that was taken at Site has been held for three TTLs. It comes once, at a renewal.
	EventLongHold EventKind = "long_hold"
	// EventNodeFault: Node stopped answering, with Err.
	EventNodeFault EventKind = "node_fault"
	// EventNodeRecovered: Node answers again.
	EventNodeRecovered EventKind = "node_recovered"
	// EventDropped: the Observer was too slow for so many events, and Dropped of them are missing.
	EventDropped EventKind = "dropped"
)

// Event is one thing that happened. Its kind says which fields are set.
type Event struct {
	Kind     EventKind
	Time     time.Time // when it happened, which is the end of Duration
	Name     string    // of the lock
	ID       uint64    // of the acquisition, unique in the process; 0 for a renewal that serves several readers
	Shared   bool      // it concerns a read lease
	Duration time.Duration
	Err      error
	Site     string // file:line of the call
	Node     string // the address
	Dropped  int
}

func publicEvent(e event.Event) Event {
	return Event{
		Kind: EventKind(e.Kind), Time: e.Time, Name: e.Name, ID: e.ID, Shared: e.Shared, Duration: e.Duration,
		Err: publicError(e.Err), Site: e.Site.String(), Node: e.Node, Dropped: e.Dropped,
	}
}

func levelOf(e event.Event) slog.Level {
	switch {
	case errors.Is(e.Err, context.Canceled): // the caller's own doing
		return slog.LevelDebug
	case e.Kind == event.NodeRecovered:
		return slog.LevelInfo
	case e.Kind == event.NodeFault, e.Kind == event.Dropped, e.Kind == event.LongWait, e.Kind == event.LongHold,
		errors.Is(e.Err, ErrLost), errors.Is(e.Err, ErrUnavailable) && e.Kind != event.Waited:
		return slog.LevelWarn
	}
	return slog.LevelDebug
}

func logEvent(ctx context.Context, logger *slog.Logger, e event.Event) {
	level := levelOf(e)
	if !logger.Enabled(ctx, level) {
		return
	}
	record := slog.NewRecord(e.Time, level, "quorlock: "+string(e.Kind), 0)
	switch {
	case e.Node != "":
		record.AddAttrs(slog.String("node", e.Node))
	case e.Dropped > 0:
		record.AddAttrs(slog.Int("events", e.Dropped))
	default:
		record.AddAttrs(slog.String("name", e.Name), slog.Bool("shared", e.Shared), slog.Duration("duration", e.Duration))
	}
	if e.ID != 0 {
		record.AddAttrs(slog.Uint64("id", e.ID))
	}
	if e.Site != 0 {
		record.AddAttrs(slog.String("site", e.Site.String()))
	}
	if e.Err != nil {
		record.AddAttrs(slog.String("error", e.Err.Error()))
	}
	_ = logger.Handler().Handle(ctx, record)
}
