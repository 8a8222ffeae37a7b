package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// say writes one line to standard error.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "quorlock:", plain(fmt.Errorf(format, args...)))
}

// plain returns an error's text for the command's user: escaped, with flags for options, and without the library's name.
func plain(err error) string { return escape(nameFlags(strings.TrimPrefix(err.Error(), "quorlock: "))) }

var (
	optionFlags = map[string]string{
		"WithQuarantine": "--quarantine", "WithReplicaAcks": "--replica-acks", "WithEvictionAllowed": "--allow-eviction",
		"WithTTL": "--ttl", "WithMinHold": "--min-hold", "WithMaxWait": "--wait", "WithHolder": "--holder", "WithPrefix": "--prefix",
	}
	// An option, such as single.WithReplicaAcks(0). Quoted text is the user's, and is matched so as to be left alone.
	optionPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:\w+\.)?(With\w+)(?:\((\w*)\))?`)
)

// nameFlags replaces each option that the library's text names with the flag that sets it.
func nameFlags(text string) string {
	return optionPattern.ReplaceAllStringFunc(text, func(found string) string {
		match := optionPattern.FindStringSubmatch(found)
		flag, value := optionFlags[match[1]], match[2]
		switch {
		case flag == "":
			return found
		case value == "" || value == "true":
			return flag
		}
		return flag + " " + value
	})
}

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

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func onTerminal(stream *os.File) bool { return term.IsTerminal(int(stream.Fd())) }
