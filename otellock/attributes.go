package otellock

import (
	"net"
	"strconv"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	nameKey  = attribute.Key("quorlock.name")
	modeKey  = attribute.Key("quorlock.mode")
	groupKey = attribute.Key("quorlock.group")
	gotKey   = attribute.Key("quorlock.acquired")

	// These are stable in OpenTelemetry's semantic conventions.
	errorTypeKey     = attribute.Key("error.type")
	serverAddressKey = attribute.Key("server.address")
	serverPortKey    = attribute.Key("server.port")
)

// maxGroups bounds the memory, and the time series, that a careless WithGroup can cost.
const maxGroups = 100

func mode(shared bool) attribute.KeyValue {
	if shared {
		return modeKey.String("shared")
	}
	return modeKey.String("exclusive")
}

// text makes s fit for export. Names can be any bytes, and OTLP refuses a whole batch for one string that is not UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// server describes a node. One on a Unix socket or behind Sentinel has no port.
func server(addr string) []attribute.KeyValue {
	host, portText, _ := net.SplitHostPort(addr)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return []attribute.KeyValue{serverAddressKey.String(text(addr))}
	}
	return []attribute.KeyValue{serverAddressKey.String(text(host)), serverPortKey.Int(port)}
}

// series is what tells one time series of an instrument from another.
type series struct {
	group   string
	shared  bool
	failure failure
}

// labels is a series' attributes, in the forms that instruments take without allocating.
type labels struct {
	add    []metric.AddOption
	record []metric.RecordOption
}

// labelCache builds each series' labels once.
type labelCache struct {
	mu     sync.Mutex
	groups map[string]struct{}
	built  map[series]labels
}

func (c *labelCache) get(s series) labels {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l, ok := c.built[s]; ok {
		return l
	}
	if _, known := c.groups[s.group]; !known && s.group != "" {
		if len(c.groups) < maxGroups {
			c.groups[s.group] = struct{}{}
		} else {
			s.group = other
		}
	}
	l, ok := c.built[s]
	if !ok {
		l = s.labels()
		c.built[s] = l
	}
	return l
}

func (s series) labels() labels {
	attrs := []attribute.KeyValue{mode(s.shared)}
	if s.group != "" {
		attrs = append(attrs, groupKey.String(text(s.group)))
	}
	if s.failure != "" {
		attrs = append(attrs, errorTypeKey.String(string(s.failure)))
	}
	set := metric.WithAttributeSet(attribute.NewSet(attrs...))
	return labels{add: []metric.AddOption{set}, record: []metric.RecordOption{set}}
}
