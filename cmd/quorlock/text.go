package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/quorlock/quorlock/internal/config"
)

// say writes one line to standard error.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "quorlock:", plain(fmt.Errorf(format, args...)))
}

// plain returns an error's text, escaped, and without the library's name.
func plain(err error) string { return escape(strings.TrimPrefix(err.Error(), "quorlock: ")) }

// escape replaces whatever a terminal would not just show with its Go escape.
func escape(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		s = s[size:]
	}
	return out.String()
}

// escapeJSON is escape for encoded JSON, which lets through characters that terminals act on, such as the C1 controls.
func escapeJSON(s string) string {
	var out strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// duration is a flag that takes Go's durations and, like flock, plain seconds.
type duration struct {
	time.Duration
	given bool
}

func (d *duration) Set(text string) error {
	if strings.Trim(text, "+-.0123456789") == "" {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("write seconds (10, 0.5) or a duration with units (500ms, 1m30s, 24h)")
	}
	d.Duration, d.given = value, true
	return config.CheckDuration(value)
}

func (*duration) Type() string { return "DURATION" }

// String is empty for zero, so that help shows no default.
func (d *duration) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}
