package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorlock/quorlock"
)

// view is what one node, or the majority, says about a lock.
type view struct {
	node string
	quorlock.Status
	queue []quorlock.Waiter
	err   error
}

// survey is all that status shows.
type survey struct {
	name     string
	majority view
	nodes    []view
}

func newStatus(d *deployment) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [--json] NAME",
		Short: "Show who holds a lock, since when, and who waits",
		Args:  d.oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if asJSON {
				return d.status(cmd.Context(), args[0], survey.printJSON)
			}
			return d.status(cmd.Context(), args[0], survey.printText)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func (d *deployment) status(ctx context.Context, name string, show func(survey, io.Writer) error) error {
	servers, err := d.servers()
	if err != nil {
		return err
	}
	s := d.survey(ctx, servers, name)
	if errors.Is(s.majority.err, quorlock.ErrInvalid) {
		return s.majority.err
	}
	if err := show(s, os.Stdout); err != nil {
		return exit{exitFailure, err}
	}
	return s.majority.err
}

// survey asks the majority and each node at the same time.
func (d *deployment) survey(ctx context.Context, servers []server, name string) survey {
	if len(servers) == 1 {
		only := d.inspect(ctx, servers, name)
		return survey{name, only, []view{only}}
	}
	nodes := make([]view, len(servers))
	var all sync.WaitGroup
	for i := range servers {
		all.Go(func() { nodes[i] = d.inspect(ctx, servers[i:i+1], name) })
	}
	majority := d.inspect(ctx, servers, name)
	all.Wait()
	return survey{name, majority, nodes}
}

func (d *deployment) inspect(ctx context.Context, servers []server, name string) view {
	locker, err := d.locker(servers)
	if err != nil {
		return view{err: err}
	}
	defer locker.Close()
	v := view{node: servers[0].name}
	v.Status, v.err = locker.Inspect(ctx, name)
	if v.err == nil && v.Waiters > 0 {
		v.queue, v.err = locker.Queue(ctx, name)
	}
	return v
}

// summary is one line for the state, and one for each time that is known.
func (v view) summary() string {
	if v.err != nil {
		return "unknown"
	}
	text := heldBy(v.Status)
	if v.Held {
		text += ", time left " + timeLeft(v.Status)
	}
	text += ", " + count(v.Waiters, "waiter")
	if !v.Since.IsZero() {
		text += fmt.Sprintf("\nsince %s, %s ago", clockTime(v.Since), age(v.Since))
	}
	if v.Kept {
		text += "\nuntil " + clockTime(time.Now().Add(v.TTL))
	}
	return text
}

func (s survey) printText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, columnGap, ' ', 0)
	fmt.Fprintf(table, "%q: %s\n", s.name, s.majority.summary())
	if len(s.majority.queue) > 0 {
		fmt.Fprintln(table, "\nWAITER\tWAITED\tCALLERS\tTO")
	}
	for _, w := range s.majority.queue {
		wants := "write"
		if w.Shared {
			wants = "read"
		}
		fmt.Fprintf(table, "%q\t%s\t%d\t%s\n", w.Holder, age(w.Since), w.Callers, wants)
	}
	fmt.Fprintln(table, "\nNODE\tLEFT\tWAITERS\tSTATE")
	for _, v := range s.nodes {
		if v.err != nil {
			fmt.Fprintf(table, "%s\t-\t-\tunavailable: %s\n", escape(v.node), plain(nodeCause(v.err)))
		} else {
			fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", escape(v.node), timeLeft(v.Status), v.Waiters, heldBy(v.Status))
		}
	}
	return table.Flush()
}

func (s survey) printJSON(out io.Writer) error {
	report := toJSONStatus(s.majority.Status, s.majority.err)
	report.Name = s.name
	for _, w := range s.majority.queue {
		report.Queue = append(report.Queue, jsonWaiter{w.Holder, w.Since.UTC(), w.Shared, w.Callers})
	}
	for _, v := range s.nodes {
		node := toJSONStatus(v.Status, nodeCause(v.err))
		node.Node = v.node
		report.Nodes = append(report.Nodes, node)
	}
	return printJSON(out, report)
}

// nodeCause returns why a lone node was unavailable.
func nodeCause(err error) error {
	if e, ok := errors.AsType[*quorlock.NodeError](err); ok {
		return e.Err
	}
	return err
}
