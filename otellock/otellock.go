// Package otellock turns a Locker's events into OpenTelemetry metrics and spans.
//
//	observer, err := otellock.New()
//	...
//	locker, err := redlock.New(clients, quorlock.WithObserver(observer))
//
// It uses only the OpenTelemetry API: the program chooses the SDK and the exporters. Lock names are on spans, but not on
// metrics, where each would make a time series. docs/observability.md lists the instruments and attributes.
package otellock

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorlock/quorlock"
)

// ScopeName is the instrumentation scope of the metrics and spans.
const ScopeName = "github.com/quorlock/quorlock/otellock"

// Option is a setting of [New].
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	group   func(name string) string
}

// WithMeterProvider sends metrics to p. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithTracerProvider sends spans to p. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithGroup labels metrics with quorlock.group, which is group(name) unless that is empty. group must be safe for
// concurrent use, always give the same result for a name, and have few results: "invoice" for "invoice:42", say.
// Those after the first 100 are reported as "_OTHER".
func WithGroup(group func(name string) string) Option { return func(c *config) { c.group = group } }

type observer struct {
	metrics *metrics
	tracer  trace.Tracer
}

// New returns an Observer for [quorlock.WithObserver]. Several Lockers may share it.
func New(opts ...Option) (quorlock.Observer, error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider()}
	for _, opt := range opts {
		if opt == nil {
			return nil, fmt.Errorf("%w: an option is nil", quorlock.ErrInvalid)
		}
		opt(&c)
	}
	if c.meters == nil || c.tracers == nil {
		return nil, fmt.Errorf("%w: a provider is nil", quorlock.ErrInvalid)
	}
	m, err := newMetrics(c.meters.Meter(ScopeName), c.group)
	if err != nil {
		return nil, fmt.Errorf("otellock: %w", err)
	}
	return &observer{metrics: m, tracer: c.tracers.Tracer(ScopeName)}, nil
}

func (o *observer) Observe(ctx context.Context, e quorlock.Event) {
	f := failureOf(e.Err)
	o.metrics.record(ctx, e, f)
	o.trace(ctx, e, f)
}

// failure is a value of error.type, or empty for none.
type failure string

const (
	// busy is an answer rather than a fault: metrics count it, but it does not fail a span.
	busy failure = "locked"
	// other is OpenTelemetry's word for a value outside a known list.
	other = "_OTHER"
)

// failures is in order of precedence. A wait that runs out matches its context's error as well as its reason, and the
// reason says more. A caller that cancels before any answer says nothing about Redis.
var failures = []struct {
	err  error
	name failure
}{
	{quorlock.ErrLocked, busy},
	{quorlock.ErrLost, "lost"},
	{context.Canceled, "canceled"},
	{quorlock.ErrUnavailable, "unavailable"},
	{quorlock.ErrClosed, "closed"},
	{quorlock.ErrInvalid, "invalid"},
}

func failureOf(err error) failure {
	if err == nil {
		return ""
	}
	for _, f := range failures {
		if errors.Is(err, f.err) {
			return f.name
		}
	}
	return other
}
