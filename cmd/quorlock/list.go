package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quorlock/quorlock"
)

// A page of a listing ends when it is full or has waited long enough. So a short listing is sorted, and a long one streams.
const (
	pageSize  = 1000
	pageDelay = 500 * time.Millisecond
)

const clearScreen = "\x1b[H\x1b[2J"

// lister is the list command.
type lister struct {
	*deployment
	asJSON, watch bool
	interval      duration
}

func newList(d *deployment) *cobra.Command {
	l := &lister{deployment: d, interval: duration{Duration: time.Second}}
	cmd := &cobra.Command{
		Use:     "list [flags] [PREFIX]",
		Aliases: []string{"ls"},
		Short:   "List the locks that are held",
		Long:    "List the locks that are held, or those whose names start with PREFIX. It is text, not a pattern.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("list takes at most one PREFIX, not %d", len(args))
			}
			return l.run(cmd.Context(), strings.Join(args, ""))
		},
	}
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print one JSON object a line")
	cmd.Flags().BoolVarP(&l.watch, "watch", "w", false, "list again and again, until interrupted")
	cmd.Flags().Var(&l.interval, "interval", "the pause between two listings of --watch")
	return cmd
}

func (l *lister) run(ctx context.Context, prefix string) error {
	if err := l.checkText("PREFIX", prefix); err != nil {
		return err
	}
	if l.interval.given && (!l.watch || l.interval.Duration == 0) {
		return usagef("--interval needs --watch, and must be above 0")
	}
	if !l.verbatim {
		prefix = strings.TrimSuffix(prefix, "*") // the habit of KEYS and SCAN
		if strings.Contains(prefix, "*") {
			return usagef("PREFIX is text, not a pattern: give the part before the *, or --verbatim if the names have one")
		}
	}
	locker, err := l.open()
	if err != nil {
		return err
	}
	defer locker.Close()

	show := l.stream
	if l.watch && !l.asJSON && onTerminal(os.Stdout) {
		show = redraw
	}
	for {
		err := show(ctx, locker, prefix)
		if !l.watch || err != nil && !errors.Is(err, quorlock.ErrUnavailable) {
			return err
		}
		if err != nil {
			say("%v", err)
		}
		time.Sleep(l.interval.Duration)
	}
}

// stream prints one listing as it arrives.
func (l *lister) stream(ctx context.Context, locker *quorlock.Locker, prefix string) error {
	var out bytes.Buffer
	var table lockTable
	started := time.Now()
	if l.watch && !l.asJSON {
		fmt.Fprintf(&out, "\n%s\n", clockTime(started))
	}
	return eachPage(ctx, locker, prefix, func(page []quorlock.Status) error {
		if !l.asJSON {
			table.print(&out, page)
			return flush(&out)
		}
		for _, s := range page {
			if err := printJSON(&out, jsonListed{s.Name, toJSONState(s), started.UTC()}); err != nil {
				return exit{exitFailure, err}
			}
		}
		return flush(&out)
	})
}

// redraw replaces the screen with as much of one listing as fits.
func redraw(ctx context.Context, locker *quorlock.Locker, prefix string) error {
	const otherLines = 4 // the title, the header, an error and the cursor
	_, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || height <= otherLines {
		height = 24
	}
	var shown []quorlock.Status
	total := 0
	err = eachPage(ctx, locker, prefix, func(page []quorlock.Status) error {
		total += len(page)
		shown = sortByName(append(shown, page...))
		shown = shown[:min(len(shown), height-otherLines)]
		return nil
	})
	out := bytes.NewBufferString(clearScreen + clockTime(time.Now()))
	if err == nil {
		fmt.Fprintf(out, ": %s", count(total, "lock"))
	}
	if total > len(shown) {
		fmt.Fprintf(out, ", the first %d shown", len(shown))
	}
	fmt.Fprintln(out)
	new(lockTable).print(out, shown)
	return errors.Join(flush(out), err)
}

// eachPage lists the locks, and calls show with each page, sorted. A listing without locks has one empty page.
func eachPage(ctx context.Context, locker *quorlock.Locker, prefix string, show func([]quorlock.Status) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	found := make(chan quorlock.Status, pageSize)
	var listErr error // set before found is closed
	go func() {
		defer close(found)
		for status, err := range locker.List(ctx, prefix) {
			if listErr = err; err != nil {
				return
			}
			select {
			case found <- status:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		page, last := nextPage(found)
		if len(page) > 0 || listErr == nil { // a failure must not look like an empty table
			if err := show(sortByName(page)); err != nil {
				return err
			}
		}
		if last {
			return listErr
		}
	}
}

// nextPage returns a page that is empty only if it is the last.
func nextPage(found <-chan quorlock.Status) (page []quorlock.Status, last bool) {
	var due <-chan time.Time
	for len(page) < pageSize {
		select {
		case status, more := <-found:
			if !more {
				return page, true
			}
			page = append(page, status)
			if due == nil {
				due = time.After(pageDelay)
			}
		case <-due:
			return page, false
		}
	}
	return page, false
}

func sortByName(locks []quorlock.Status) []quorlock.Status {
	slices.SortFunc(locks, func(a, b quorlock.Status) int { return strings.Compare(a.Name, b.Name) })
	return locks
}

func flush(out *bytes.Buffer) error {
	if _, err := out.WriteTo(os.Stdout); err != nil {
		return exit{exitFailure, err}
	}
	return nil
}
