package otellock

import (
	"context"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorlock/quorlock"
)

// trace makes a span of e, after the fact: it is a child of the span in ctx, with the times that e gives.
//
// Renewals that succeed make none, as each would be a trace of its own every few seconds for every lease.
func (o *observer) trace(ctx context.Context, e quorlock.Event, f failure) {
	name, kind := "quorlock.acquire", trace.SpanKindClient
	switch {
	case e.Kind == quorlock.EventAcquired, e.Kind == quorlock.EventRefused:
	case e.Kind == quorlock.EventReleased, e.Kind == quorlock.EventLost:
		name, kind = "quorlock.hold", trace.SpanKindInternal
	case e.Kind == quorlock.EventRenewed && e.Err != nil:
		name = "quorlock.renew"
	default:
		return
	}
	_, span := o.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(e.Time.Add(-e.Duration)))
	if !span.IsRecording() {
		span.End()
		return
	}
	span.SetAttributes(nameKey.String(text(e.Name)), mode(e.Shared))
	if e.Kind == quorlock.EventAcquired || e.Kind == quorlock.EventRefused {
		span.SetAttributes(gotKey.Bool(e.Err == nil))
	}
	if e.Err != nil && f != busy {
		span.SetAttributes(errorTypeKey.String(string(f)))
		span.SetStatus(codes.Error, text(e.Err.Error()))
	}
	span.End(trace.WithTimestamp(e.Time))
}
