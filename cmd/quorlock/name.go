package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

func (d *deployment) oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one NAME, not %d", cmd.Name(), len(args))
	}
	return d.checkText("NAME", args[0])
}

// checkText refuses a name or a prefix that is most likely not what was meant. It would be another lock, and nothing
// would show that.
func (d *deployment) checkText(what, text string) error {
	var fault string
	switch {
	case isServerURL(text): // the tail of an unquoted list of servers, which must not be printed with its password
		return usagef("%s is a server's URL: give servers with --redis, in quotes if the list has spaces", what)
	case d.verbatim:
		return nil
	case strings.Contains(text, "\r"):
		fault = "has a carriage return, as from a file with Windows line ends"
	case strings.Contains(text, "\ufeff"):
		fault = "has a byte order mark, as from the start of a file"
	case text != strings.TrimFunc(text, invisible):
		fault = "starts or ends with a space or an invisible character"
	case text != unquote(text):
		fault = "has quotes around it that no shell removed"
	default:
		return nil
	}
	return usagef("%s %q %s: correct it, or give --verbatim if it is meant", what, text, fault)
}

func isServerURL(text string) bool {
	scheme, _, isURL := strings.Cut(strings.ToLower(text), "://")
	return isURL && (strings.Contains(schemeSynonyms.Replace(scheme), "redis") || strings.HasSuffix(scheme, "unix"))
}

// invisible reports whether r is white space, or one of the marks without a width that come along with copied text.
func invisible(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\ufeff\u200b\u200e\u200f\u2060", r)
}

// unquote removes one pair of quotes that encloses all of text.
func unquote(text string) string {
	for opening, closing := range map[string]string{`"`: `"`, `'`: `'`, "“": "”", "‘": "’"} {
		rest, opens := strings.CutPrefix(text, opening)
		inner, after, closes := strings.Cut(rest, closing)
		if opens && closes && after == "" {
			return inner
		}
	}
	return text
}
