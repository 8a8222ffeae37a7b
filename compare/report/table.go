package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	ours     = "quorlock"
	rate     = "locks/s"
	p99      = "p99-ms"
	redisCPU = "redis-µs"
)

// sameClient lists the groups in which quorlock is compared with the peers on its own Redis client.
var sameClient = []string{"Fleet", "Lone"}

// extras are the figures that a table shows if its benchmark has them.
var extras = []string{
	"jain", "seconds", "granted", "refused", "failed", "lost", "peak-MiB", "B/lease", "goroutines", "heap-growth-KiB", "keys-left",
	"busy-%", "median-wait-ms", "longest-wait-ms",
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

func (r row) floor() bool { return r.subject == "floor" }
func (r row) ours() bool  { return strings.HasPrefix(r.subject, ours) }
func (r row) peer() bool  { return !r.ours() && !r.floor() }

func clientOf(r row) string {
	if strings.Contains(r.subject, "rueidis") {
		return "rueidis"
	}
	return "go-redis"
}

func setupOf(r row) string   { return r.setup }
func subjectOf(r row) string { return r.subject }

func where(rows []row, field func(row) string, value string) []row {
	return keep(rows, func(r row) bool { return field(r) == value })
}

func keep(rows []row, wanted func(row) bool) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !wanted(r) })
}

func table(rows []row) string {
	_, timed := rows[0].metrics["ns/op"]
	_, compared := rows[0].metrics[rate]
	switch {
	case timed:
		return markdown(times(rows))
	case compared:
		return markdown(comparison(rows))
	}
	units := extrasOf(rows[0])
	lines := [][]string{append([]string{"Case"}, units...)}
	for _, r := range rows {
		line := []string{spaced(r.setup + "," + r.subject)}
		for _, unit := range units {
			line = append(line, number(r.metrics[unit]))
		}
		lines = append(lines, line)
	}
	return markdown(lines)
}

func extrasOf(r row) []string {
	return slices.DeleteFunc(slices.Clone(extras), func(unit string) bool { _, ok := r.metrics[unit]; return !ok })
}

func spaced(setup string) string { return strings.ReplaceAll(setup, ",", ", ") }

// comparison has a line for each row of quorlock, beside its fastest peer.
func comparison(rows []row) [][]string {
	byClient := slices.Contains(sameClient, rows[0].group)
	units := append([]string{p99, redisCPU}, extrasOf(rows[0])...)
	if slices.ContainsFunc(rows, func(r row) bool { return r.ours() && r.metrics["errors"] > 0 }) {
		units = append(units, "errors")
	}
	head := []string{"Case", "Client", "Against", rate, "Ratio"}
	if byClient {
		head = append(head, "Against any peer", "Floor")
	}
	lines := [][]string{append(head, units...)}
	for _, r := range keep(rows, row.ours) {
		rivals := where(rows, setupOf, r.setup)
		all := keep(rivals, row.peer)
		peers := all
		if byClient {
			peers = where(all, clientOf, clientOf(r))
		}
		if len(peers) == 0 {
			continue
		}
		best := fastest(peers)
		both := func(unit string) string { return number(r.metrics[unit]) + " / " + number(best.metrics[unit]) }
		line := []string{spaced(r.setup), clientOf(r), best.subject, both(rate), "**" + ratio(r, best) + "**"}
		if byClient {
			floor := ""
			if floors := where(keep(rivals, row.floor), clientOf, clientOf(r)); len(floors) > 0 {
				floor = ratio(floors[0], best)
			}
			line = append(line, ratio(r, fastest(all)), floor)
		}
		for _, unit := range units {
			line = append(line, both(unit))
		}
		lines = append(lines, line)
	}
	return lines
}

func fastest(rows []row) row {
	return slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a.metrics[rate], b.metrics[rate]) })
}

func ratio(r, peer row) string { return fmt.Sprintf("%.2fx", r.metrics[rate]/peer.metrics[rate]) }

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
