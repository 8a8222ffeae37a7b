package otellock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/otellock"
)

// telemetry is an Observer, and the SDK's record of what it did.
type telemetry struct {
	quorlock.Observer
	t      testing.TB
	reader *sdkmetric.ManualReader
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
}

func newTelemetry(t testing.TB, opts ...otellock.Option) *telemetry {
	tel := &telemetry{t: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(tel.spans))
	tel.tracer = tracers.Tracer("test")
	var err error
	tel.Observer, err = otellock.New(append([]otellock.Option{
		otellock.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(tel.reader))),
		otellock.WithTracerProvider(tracers),
	}, opts...)...)
	require.NoError(t, err)
	return tel
}

func (tel *telemetry) send(events ...quorlock.Event) {
	for _, e := range events {
		tel.Observe(context.Background(), e)
	}
}

func (tel *telemetry) collect() []metricdata.Metrics {
	var all metricdata.ResourceMetrics
	require.NoError(tel.t, tel.reader.Collect(context.Background(), &all))
	require.Len(tel.t, all.ScopeMetrics, 1)
	assert.Equal(tel.t, otellock.ScopeName, all.ScopeMetrics[0].Scope.Name)
	return all.ScopeMetrics[0].Metrics
}

// series returns each sum, and each histogram's count, under "name unit attributes".
func (tel *telemetry) series() map[string]int64 {
	values := map[string]int64{}
	for _, m := range tel.collect() {
		key := func(set attribute.Set) string { return m.Name + " " + m.Unit + " " + encode(set.ToSlice()) }
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				values[key(p.Attributes)] = p.Value
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				values[key(p.Attributes)] = int64(p.Count)
			}
		}
	}
	return values
}

func encode(attrs []attribute.KeyValue) string {
	set := attribute.NewSet(attrs...)
	return set.Encoded(attribute.DefaultEncoder())
}

func TestLockerIsMeasuredAndTracedUnderItsCaller(t *testing.T) {
	tel := newTelemetry(t)
	locker := locktest.New(t, quorlock.WithObserver(tel), quorlock.WithTTL(time.Hour), quorlock.WithNodeTimeout(time.Minute))
	ctx, request := tel.tracer.Start(t.Context(), "request")
	ctx, cancel := context.WithCancel(ctx)
	require.NoError(t, quorlock.Do(ctx, locker.Mutex("invoice:42"), func(inner context.Context) error {
		_, err := locker.RWMutex("invoice:42").RLocker().TryLock(ctx)
		assert.ErrorIs(t, err, quorlock.ErrLocked)
		defer cancel() // events may come with a context that has ended
		return quorlock.LeaseFrom(inner, "invoice:42").Extend(inner, 0)
	}))
	require.NoError(t, locker.Close()) // delivers the events

	assert.Equal(t, map[string]int64{
		"quorlock.acquire.duration s quorlock.mode=exclusive":                1,
		"quorlock.acquire.duration s error.type=locked,quorlock.mode=shared": 1,
		"quorlock.renew.duration s quorlock.mode=exclusive":                  1,
		"quorlock.hold.duration s quorlock.mode=exclusive":                   1,
		"quorlock.lease.active {lease} quorlock.mode=exclusive":              0,
	}, tel.series())
	var spans []string
	for _, span := range tel.spans.Ended() {
		spans = append(spans, fmt.Sprint(span.Name(), " ", span.SpanKind(), " ", encode(span.Attributes())))
		assert.Equal(t, request.SpanContext(), span.Parent())
		assert.Equal(t, codes.Unset, span.Status().Code, "a busy lock is no error")
		assert.Equal(t, otellock.ScopeName, span.InstrumentationScope().Name)
	}
	assert.Equal(t, []string{
		"quorlock.acquire client quorlock.acquired=true,quorlock.mode=exclusive,quorlock.name=invoice:42",
		"quorlock.acquire client quorlock.acquired=false,quorlock.mode=shared,quorlock.name=invoice:42",
		"quorlock.hold internal quorlock.mode=exclusive,quorlock.name=invoice:42",
	}, spans)
}

func TestTimesComeFromTheEventAndAreInSeconds(t *testing.T) {
	tel, end := newTelemetry(t), time.Unix(1000, 0)
	tel.send(quorlock.Event{Kind: quorlock.EventRefused, Time: end, Duration: 250 * time.Millisecond, Err: quorlock.ErrLocked})
	require.Len(t, tel.spans.Ended(), 1)
	assert.Equal(t, end.Add(-250*time.Millisecond), tel.spans.Ended()[0].StartTime())
	assert.Equal(t, end, tel.spans.Ended()[0].EndTime())
	point := tel.collect()[0].Data.(metricdata.Histogram[float64]).DataPoints[0]
	assert.InDelta(t, 0.25, point.Sum, 1e-9)
	assert.Subset(t, point.Bounds, []float64{0.001, 1, 60})
}

func TestFailuresHaveATypeAndFailTheSpanUnlessBusy(t *testing.T) {
	for _, c := range []struct {
		want string
		err  error
	}{
		{"locked", errors.Join(quorlock.ErrLocked, context.DeadlineExceeded)},
		{"locked", errors.Join(quorlock.ErrLocked, context.Canceled)},
		{"unavailable", errors.Join(quorlock.ErrUnavailable, context.DeadlineExceeded)},
		{"canceled", errors.Join(quorlock.ErrUnavailable, context.Canceled)},
		{"lost", quorlock.ErrLost},
		{"closed", quorlock.ErrClosed},
		{"invalid", quorlock.ErrInvalid},
		{"_OTHER", errors.New("something else")},
	} {
		tel := newTelemetry(t)
		tel.send(quorlock.Event{Kind: quorlock.EventWaited, Err: c.err}, quorlock.Event{Kind: quorlock.EventRefused, Err: c.err})
		labels := " s error.type=" + c.want + ",quorlock.mode=exclusive"
		assert.Equal(t, map[string]int64{"quorlock.acquire.duration" + labels: 1, "quorlock.wait.duration" + labels: 1}, tel.series())
		require.Len(t, tel.spans.Ended(), 1)
		if span := tel.spans.Ended()[0]; c.want == "locked" {
			assert.Equal(t, codes.Unset, span.Status().Code)
			assert.NotContains(t, encode(span.Attributes()), "error.type")
		} else {
			assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: c.err.Error()}, span.Status())
			assert.Contains(t, span.Attributes(), attribute.String("error.type", c.want))
		}
	}
}

func TestLostLeaseIsAnErrorAndNoLongerActive(t *testing.T) {
	tel := newTelemetry(t)
	tel.send(quorlock.Event{Kind: quorlock.EventAcquired}, quorlock.Event{Kind: quorlock.EventAcquired},
		quorlock.Event{Kind: quorlock.EventRenewed, Err: quorlock.ErrUnavailable},
		quorlock.Event{Kind: quorlock.EventLost, Err: quorlock.ErrLost})
	assert.Equal(t, map[string]int64{
		"quorlock.acquire.duration s quorlock.mode=exclusive":                      2,
		"quorlock.renew.duration s error.type=unavailable,quorlock.mode=exclusive": 1,
		"quorlock.hold.duration s error.type=lost,quorlock.mode=exclusive":         1,
		"quorlock.lease.active {lease} quorlock.mode=exclusive":                    1,
	}, tel.series())
	var failed []string
	for _, span := range tel.spans.Ended() {
		if span.Status().Code == codes.Error {
			failed = append(failed, span.Name())
		}
	}
	assert.Equal(t, []string{"quorlock.renew", "quorlock.hold"}, failed)
}

func TestNodesAndDroppedEventsAreCounted(t *testing.T) {
	tel := newTelemetry(t)
	tel.send(quorlock.Event{Kind: quorlock.EventNodeFault, Node: "[::1]:6379", Err: errors.New("refused")},
		quorlock.Event{Kind: quorlock.EventNodeRecovered, Node: "/run/redis.sock"},
		quorlock.Event{Kind: quorlock.EventDropped, Dropped: 7})
	assert.Equal(t, map[string]int64{
		"quorlock.node.faults {fault} server.address=::1,server.port=6379":   1,
		"quorlock.node.recoveries {recovery} server.address=/run/redis.sock": 1,
		"quorlock.event.dropped {event} ":                                    7,
	}, tel.series())
	assert.Empty(t, tel.spans.Ended())
}

func byPrefix(name string) string {
	group, _, _ := strings.Cut(name, ":")
	return group
}

func TestGroupLabelsMetrics(t *testing.T) {
	tel := newTelemetry(t, otellock.WithGroup(byPrefix))
	for _, name := range []string{"invoice:1", "invoice:2", ":3"} {
		tel.send(quorlock.Event{Kind: quorlock.EventRenewed, Name: name})
	}
	assert.Equal(t, map[string]int64{
		"quorlock.renew.duration s quorlock.group=invoice,quorlock.mode=exclusive": 2,
		"quorlock.renew.duration s quorlock.mode=exclusive":                        1,
	}, tel.series())
}

func TestGroupsAreBoundedAcrossLockers(t *testing.T) {
	tel := newTelemetry(t, otellock.WithGroup(byPrefix))
	var lockers sync.WaitGroup
	for locker := range 4 {
		lockers.Go(func() {
			for i := range 100 {
				tel.send(quorlock.Event{Kind: quorlock.EventRenewed, Name: strconv.Itoa(100*locker + i)})
			}
		})
	}
	lockers.Wait()
	assert.Len(t, tel.series(), 101)
	assert.EqualValues(t, 300, tel.series()["quorlock.renew.duration s quorlock.group=_OTHER,quorlock.mode=exclusive"])
}

func TestNamesAreExportedAsUTF8(t *testing.T) {
	tel := newTelemetry(t, otellock.WithGroup(byPrefix))
	tel.send(quorlock.Event{Kind: quorlock.EventAcquired, Name: "a\xff:b"})
	assert.Contains(t, tel.spans.Ended()[0].Attributes(), attribute.String("quorlock.name", "a\uFFFD:b"))
	assert.Contains(t, tel.series(), "quorlock.lease.active {lease} quorlock.group=a\uFFFD,quorlock.mode=exclusive")
}

// unread fails the test if its text is asked for.
type unread struct{ t *testing.T }

func (e unread) Error() string {
	e.t.Error("the error was formatted")
	return ""
}

func TestUnsampledSpanIsNotFilledIn(t *testing.T) {
	never := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	tel := newTelemetry(t, otellock.WithTracerProvider(never))
	tel.send(quorlock.Event{Kind: quorlock.EventRefused, Err: unread{t}})
	assert.Len(t, tel.series(), 1)
}

func TestLabelsAreBuiltOnce(t *testing.T) {
	tel := newTelemetry(t, otellock.WithMeterProvider(noop.NewMeterProvider()), otellock.WithGroup(byPrefix))
	assert.Zero(t, testing.AllocsPerRun(100, func() { tel.send(quorlock.Event{Kind: quorlock.EventRenewed, Name: "a:1"}) }))
}

func TestNilIsInvalid(t *testing.T) {
	for _, opt := range []otellock.Option{nil, otellock.WithMeterProvider(nil), otellock.WithTracerProvider(nil)} {
		_, err := otellock.New(opt)
		assert.ErrorIs(t, err, quorlock.ErrInvalid)
	}
}

func BenchmarkObserve(b *testing.B) {
	never := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	tel := newTelemetry(b, otellock.WithTracerProvider(never))
	e := quorlock.Event{Kind: quorlock.EventAcquired, Time: time.Now(), Name: "invoice:42", Duration: time.Millisecond}
	b.ReportAllocs()
	for b.Loop() {
		tel.send(e)
	}
}
