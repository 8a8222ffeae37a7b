package otellock

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/quorlock/quorlock"
)

// buckets, in seconds, reach from a round trip on a local network to a long job.
var buckets = []float64{0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300, 1800}

type metrics struct {
	acquire, wait, hold, renew  metric.Float64Histogram
	active                      metric.Int64UpDownCounter
	faults, recoveries, dropped metric.Int64Counter

	group  func(name string) string // or nil
	labels labelCache
}

func newMetrics(meter metric.Meter, group func(string) string) (*metrics, error) {
	var errs []error
	duration := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	active, err := meter.Int64UpDownCounter("quorlock.lease.active", metric.WithUnit("{lease}"),
		metric.WithDescription("Number of leases that are held."))
	m := &metrics{
		acquire:    duration("quorlock.acquire.duration", "Duration of calls to Lock, TryLock and Resume."),
		wait:       duration("quorlock.wait.duration", "Duration of the calls to Lock that had to wait."),
		hold:       duration("quorlock.hold.duration", "Time from the start of a lease to its release or loss."),
		renew:      duration("quorlock.renew.duration", "Duration of renewals."),
		active:     active,
		faults:     counter("quorlock.node.faults", "{fault}", "Number of times that a node stopped answering."),
		recoveries: counter("quorlock.node.recoveries", "{recovery}", "Number of times that a node answered again."),
		dropped:    counter("quorlock.event.dropped", "{event}", "Number of events that the observer was too slow for."),
		group:      group,
		labels:     labelCache{groups: map[string]struct{}{}, built: map[series]labels{}},
	}
	return m, errors.Join(append(errs, err)...)
}

func (m *metrics) record(ctx context.Context, e quorlock.Event, f failure) {
	switch e.Kind {
	case quorlock.EventAcquired:
		m.measure(ctx, m.acquire, e, f, +1)
	case quorlock.EventRefused:
		m.measure(ctx, m.acquire, e, f, 0)
	case quorlock.EventWaited:
		m.measure(ctx, m.wait, e, f, 0)
	case quorlock.EventRenewed:
		m.measure(ctx, m.renew, e, f, 0)
	case quorlock.EventReleased, quorlock.EventLost:
		m.measure(ctx, m.hold, e, f, -1)
	case quorlock.EventNodeFault:
		m.faults.Add(ctx, 1, metric.WithAttributes(server(e.Node)...))
	case quorlock.EventNodeRecovered:
		m.recoveries.Add(ctx, 1, metric.WithAttributes(server(e.Node)...))
	case quorlock.EventDropped:
		m.dropped.Add(ctx, int64(e.Dropped))
	}
}

// measure records the duration of e, and the change that it makes to the number of leases.
func (m *metrics) measure(ctx context.Context, h metric.Float64Histogram, e quorlock.Event, f failure, leases int64) {
	s := series{shared: e.Shared, failure: f}
	if m.group != nil {
		s.group = m.group(e.Name)
	}
	l := m.labels.get(s)
	h.Record(ctx, e.Duration.Seconds(), l.record...)
	if leases == 0 {
		return
	}
	if f != "" {
		s.failure = "" // a lease must leave the series that it entered
		l = m.labels.get(s)
	}
	m.active.Add(ctx, leases, l.add...)
}
