package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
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
