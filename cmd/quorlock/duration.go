package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/config"
)

var unitNames = map[time.Duration][]string{
	time.Nanosecond:    {"ns"},
	time.Microsecond:   {"us", "µs", "μs"},
	time.Millisecond:   {"ms", "msec", "millisecond", "milliseconds"},
	time.Second:        {"s", "sec", "secs", "second", "seconds"},
	time.Minute:        {"m", "min", "mins", "minute", "minutes"},
	time.Hour:          {"h", "hr", "hrs", "hour", "hours"},
	24 * time.Hour:     {"d", "day", "days"},
	7 * 24 * time.Hour: {"w", "week", "weeks"},
}

var (
	amountPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)[` + blank + `]*(\pL+)[` + blank + `]*`)
	errDuration   = errors.New("write seconds (10, 0.5) or a duration with units (500ms, 1m30s, 24h, 7d)")
)

// duration is a flag that takes amounts with units and, like flock, plain seconds.
type duration struct {
	time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	value, err := parseDuration(text)
	d.Duration, d.given = value, true
	return err
}

func (*duration) Type() string { return "DURATION" }

// String is empty for zero, so that help shows no default.
func (d *duration) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimFunc(text, invisible)), "+")
	if strings.HasPrefix(text, "-") {
		return 0, errors.New("it is negative")
	}
	if strings.Trim(text, ".0123456789") == "" {
		text += "s"
	}
	var total float64
	for text != "" {
		match := amountPattern.FindStringSubmatch(text)
		if match == nil {
			return 0, errDuration
		}
		amount, err := strconv.ParseFloat(match[1], 64)
		unit, known := unitCalled(match[2])
		if err != nil || !known {
			return 0, errDuration
		}
		total += amount * float64(unit)
		text = text[len(match[0]):]
	}
	if total > float64(config.MaxDuration) {
		return 0, fmt.Errorf("it is above the limit of %v", config.MaxDuration)
	}
	return time.Duration(total + 0.5), nil
}

func unitCalled(name string) (time.Duration, bool) {
	for unit, names := range unitNames {
		if slices.Contains(names, name) {
			return unit, true
		}
	}
	return 0, false
}
