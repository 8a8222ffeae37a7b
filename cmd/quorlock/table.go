package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/quorlock/quorlock"
)

const (
	columnGap = 2
	// A longer cell shifts the rest of its own row, and no other.
	widestColumn = 64
)

type lockRow [5]string

// lockTable prints locks a page at a time. Unlike a tabwriter, it keeps its columns from one page to the next.
type lockTable struct {
	started bool
	widths  [len(lockRow{})]int
}

func (t *lockTable) print(out *bytes.Buffer, page []quorlock.Status) {
	var rows []lockRow
	if !t.started {
		t.started = true
		rows = append(rows, lockRow{"NAME", "HOLDER", "HELD FOR", "TIME LEFT", "WAITERS"})
	}
	for _, s := range page {
		rows = append(rows, lockRow{cell(s.Name), holderCell(s), age(s.Since), timeLeft(s), strconv.Itoa(s.Waiters)})
	}
	for _, row := range rows {
		for i, text := range row {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(text), widestColumn))
		}
	}
	for _, row := range rows {
		last := len(row) - 1
		for i, text := range row[:last] {
			fmt.Fprintf(out, "%-*s%*s", t.widths[i], text, columnGap, "")
		}
		fmt.Fprintln(out, row[last])
	}
}

// cell quotes a user's text if it would not otherwise show as one word.
func cell(text string) string {
	if quoted := strconv.Quote(text); quoted != `"`+text+`"` || text == "" || strings.Contains(text, " ") {
		return quoted
	}
	return text
}

func holderCell(s quorlock.Status) string {
	switch {
	case s.Readers > 0:
		return count(s.Readers, "reader")
	case s.Kept:
		return cell(s.Holder) + " (kept)"
	}
	return cell(s.Holder)
}
