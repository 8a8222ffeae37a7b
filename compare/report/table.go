package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	ours = "quorlock"
	rate = "locks/s"
	p99  = "p99-ms"
)

var units = []string{
	rate, p99, "jain", "go-µs", "redis-µs", "cmds/lock", "errors",
	"lost", "B/lease", "goroutines", "heap-growth-KiB", "keys-left",
}

// distinct returns the values of a field in order of first appearance.
func distinct(rows []row, field func(row) string) (values []string) {
	for _, r := range rows {
		if !slices.Contains(values, field(r)) {
			values = append(values, field(r))
		}
	}
	return values
}

// floor reports whether r is a part of quorlock's work, and so no peer.
func (r row) floor() bool { return strings.HasPrefix(r.subject, "floor:") }

func setupOf(r row) string   { return r.setup }
func subjectOf(r row) string { return r.subject }

func where(rows []row, field func(row) string, value string) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return field(r) != value })
}

func table(rows []row) string {
	if _, timed := rows[0].metrics["ns/op"]; timed {
		return markdown(times(rows))
	}
	columns := slices.DeleteFunc(slices.Clone(units), func(unit string) bool { _, ok := rows[0].metrics[unit]; return !ok })
	lines := [][]string{append([]string{"Case", ""}, columns...)}
	for _, setup := range distinct(rows, setupOf) {
		rivals := where(rows, setupOf, setup)
		for _, r := range rivals {
			line := []string{setup, r.subject}
			for _, unit := range columns {
				line = append(line, number(r.metrics[unit]))
				switch {
				case r.subject == ours && len(rivals) > 1 && (unit == rate || unit == p99):
					line[len(line)-1] += fmt.Sprintf(" **(%.2fx)**", ratio(r, rivals, unit))
				case r.floor() && unit == rate:
					line[len(line)-1] += fmt.Sprintf(" (%.2fx)", ratio(r, rivals, unit))
				}
			}
			lines, setup = append(lines, line), ""
		}
	}
	return markdown(lines)
}

// ratio compares r with the best peer: above 1 is better.
func ratio(r row, all []row, unit string) float64 {
	worst := math.Inf(1)
	for _, peer := range all {
		switch {
		case peer.subject == ours, peer.floor():
		case unit == p99:
			worst = min(worst, peer.metrics[unit]/r.metrics[unit])
		default:
			worst = min(worst, r.metrics[unit]/peer.metrics[unit])
		}
	}
	return worst
}

// times has a column for each set-up, with the median of a benchmark's runs.
func times(rows []row) [][]string {
	setups := distinct(rows, setupOf)
	lines := [][]string{append([]string{"µs per call"}, setups...)}
	for _, subject := range distinct(rows, subjectOf) {
		line := []string{strings.ReplaceAll(subject, "_", " ")}
		for _, setup := range setups {
			var runs []float64
			for _, r := range where(where(rows, subjectOf, subject), setupOf, setup) {
				runs = append(runs, r.metrics["ns/op"]/1000)
			}
			slices.Sort(runs)
			line = append(line, number(runs[len(runs)/2]))
		}
		lines = append(lines, line)
	}
	return lines
}

// number keeps three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func markdown(lines [][]string) string {
	var text strings.Builder
	for i, line := range lines {
		text.WriteString("| " + strings.Join(line, " | ") + " |\n")
		if i == 0 {
			text.WriteString(strings.Repeat("|---", len(line)) + "|\n")
		}
	}
	return text.String()
}
