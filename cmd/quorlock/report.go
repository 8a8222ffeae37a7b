package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/quorum"
)

// findings are the lines of one part of doctor's report.
type findings struct{ facts, hazards, warnings []string }

func line(label, format string, args ...any) string {
	return fmt.Sprintf("%-12s %s", label, escape(fmt.Sprintf(format, args...)))
}

func (f *findings) fact(label, format string, args ...any) {
	f.facts = append(f.facts, line(label, format, args...))
}

// hazard is for what stops locking, or admits two holders in ordinary operation.
func (f *findings) hazard(format string, args ...any) {
	f.hazards = append(f.hazards, line("HAZARD", format, args...))
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, line("warning", format, args...))
}

func (f *findings) print(out *strings.Builder, title string) {
	lines := slices.Concat(f.facts, f.hazards, f.warnings)
	if len(lines) > 0 {
		fmt.Fprintf(out, "%s\n  %s\n\n", escape(title), strings.Join(lines, "\n  "))
	}
}

// reason returns what one server's error says, without its address.
func reason(err error) string {
	if outage, ok := errors.AsType[*errs.Unavailable](err); ok && len(outage.Faults) == 1 {
		err = outage.Faults[0].Err
	}
	return plain(err)
}

// report is one diagnosis. Its own findings are about the quorum as a whole.
type report struct {
	findings
	nodes int // entries in the list of servers
	exams []*exam
}

func (r *report) majorityReached() bool {
	reached := 0
	for _, e := range r.exams {
		if e.reached {
			reached++
		}
	}
	return r.nodes == 0 || reached >= quorum.Majority(r.nodes)
}

// lagging returns the servers that are not known to be up and trusted for every lock.
func (r *report) lagging() (names []string) {
	for _, e := range r.exams {
		if !e.recovered {
			names = append(names, e.name)
		}
	}
	return names
}

func (r *report) recovered() bool { return r.lagging() == nil }

func (r *report) hazardCount() int {
	n := len(r.hazards)
	for _, e := range r.exams {
		n += len(e.hazards)
	}
	return n
}

func (r *report) judgeQuorum() {
	if r.recovered() {
		r.fact("restart", "safe to restart the next node")
	} else {
		r.fact("restart", "not yet: keep the other nodes up, because of %s", strings.Join(r.lagging(), ", "))
	}
	if r.nodes%2 == 0 {
		r.warn("%d nodes survive no more failures than %d: use an odd number", r.nodes, r.nodes-1)
	}
}

// conclude prints the report, and returns the exit that it calls for.
func (r *report) conclude(out io.Writer, mustRecover bool) error {
	if r.nodes > 1 {
		r.judgeQuorum()
	}
	var text strings.Builder
	warnings := len(r.warnings)
	for _, e := range r.exams {
		e.print(&text, e.name)
		warnings += len(e.warnings)
	}
	r.print(&text, "quorum")
	fmt.Fprintf(&text, "%s, %s\n", count(r.hazardCount(), "hazard"), count(warnings, "warning"))
	switch _, err := io.WriteString(out, text.String()); {
	case !r.majorityReached():
		return exit{exitUnavailable, err}
	case r.hazardCount() > 0 || err != nil:
		return exit{exitFailure, err}
	case mustRecover && !r.recovered():
		return exit{exitBusy, errors.New("the wait is over, and not every server has recovered")}
	}
	return nil
}
