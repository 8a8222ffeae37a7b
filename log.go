package quorlock

import (
	"context"
	"errors"
	"log/slog"
)

func logEvent(ctx context.Context, logger *slog.Logger, e Event) {
	level := slog.LevelDebug
	switch {
	case errors.Is(e.Err, context.Canceled): // the caller's own doing
	case e.Kind == EventNodeRecovered:
		level = slog.LevelInfo
	case e.Kind == EventNodeFault, e.Kind == EventDropped,
		errors.Is(e.Err, ErrLost), errors.Is(e.Err, ErrUnavailable) && e.Kind != EventWaited:
		level = slog.LevelWarn
	}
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
	if e.Err != nil {
		record.AddAttrs(slog.String("error", e.Err.Error()))
	}
	_ = logger.Handler().Handle(ctx, record)
}
