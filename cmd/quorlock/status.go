package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	err error
}

func newStatus(d *deployment) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [--json] NAME",
		Short: "Show a lock's holder, time left and waiters, per node",
		Args:  d.oneName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if asJSON {
				return d.status(cmd.Context(), args[0], printJSON)
			}
			return d.status(cmd.Context(), args[0], printTable)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func (d *deployment) status(ctx context.Context, name string, show func(string, view, []view) error) error {
	servers, err := d.servers()
	if err != nil {
		return err
	}
	overall, nodes := d.survey(ctx, servers, name)
	if overall.err != nil && exitFor(overall.err).code == exitUsage {
		return overall.err
	}
	if err := show(name, overall, nodes); err != nil {
		return exit{exitFailure, err}
	}
	return overall.err
}

// survey asks the majority and each node at the same time.
func (d *deployment) survey(ctx context.Context, servers []server, name string) (overall view, nodes []view) {
	if len(servers) == 1 {
		overall = d.inspect(ctx, servers, name)
		return overall, []view{overall}
	}
	nodes = make([]view, len(servers))
	var all sync.WaitGroup
	for i := range servers {
		all.Go(func() { nodes[i] = d.inspect(ctx, servers[i:i+1], name) })
	}
	overall = d.inspect(ctx, servers, name)
	all.Wait()
	return overall, nodes
}

func (d *deployment) inspect(ctx context.Context, servers []server, name string) view {
	locker, err := d.locker(servers)
	if err != nil {
		return view{err: err}
	}
	defer locker.Close()
	status, err := locker.Inspect(ctx, name)
	return view{servers[0].name, status, err}
}

func heldBy(s quorlock.Status) string {
	switch {
	case !s.Held:
		return "free"
	case s.Readers > 0:
		return "held by " + count(s.Readers, "reader")
	case s.Holder != "":
		return fmt.Sprintf("held by %q", s.Holder)
	}
	return "held by an unnamed holder"
}

func timeLeft(s quorlock.Status) string {
	switch {
	case !s.Held:
		return "-"
	case s.TTL < 0:
		return "unlimited"
	}
	return s.TTL.String()
}

func summary(v view) string {
	if v.err != nil {
		return "unknown"
	}
	text := heldBy(v.Status)
	if v.Held {
		text += ", time left " + timeLeft(v.Status)
	}
	return text + ", " + count(v.Waiters, "waiter")
}

func printTable(name string, overall view, nodes []view) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%q: %s\n\nNODE\tLEFT\tWAITERS\tSTATE\n", name, summary(overall))
	for _, v := range nodes {
		if v.err != nil {
			fmt.Fprintf(table, "%s\t-\t-\tunavailable: %s\n", escape(v.node), escape(nodeCause(v.err).Error()))
		} else {
			fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", escape(v.node), timeLeft(v.Status), v.Waiters, heldBy(v.Status))
		}
	}
	return table.Flush()
}

// nodeCause returns why a lone node was unavailable.
func nodeCause(err error) error {
	if e, ok := errors.AsType[*quorlock.NodeError](err); ok {
		return e.Err
	}
	return err
}

// jsonState is left out after an error, so that a script cannot take "unknown" for "free".
type jsonState struct {
	Held    bool   `json:"held"`
	Holder  string `json:"holder"`
	TTL     int64  `json:"ttl_ms"`
	Readers int    `json:"readers"`
	Waiters int    `json:"waiters"`
}

type jsonView struct {
	Name string `json:"name,omitempty"`
	Node string `json:"node,omitempty"`
	*jsonState
	Error string     `json:"error,omitempty"`
	Nodes []jsonView `json:"nodes,omitempty"`
}

func toJSON(s quorlock.Status, err error) jsonView {
	if err != nil {
		return jsonView{Error: plain(err)}
	}
	return jsonView{jsonState: &jsonState{s.Held, s.Holder, int64(s.TTL / time.Millisecond), s.Readers, s.Waiters}}
}

func printJSON(name string, overall view, nodes []view) error {
	report := toJSON(overall.Status, overall.err)
	report.Name = name
	for _, v := range nodes {
		node := toJSON(v.Status, nodeCause(v.err))
		node.Node = v.node
		report.Nodes = append(report.Nodes, node)
	}
	encoded, err := json.Marshal(report)
	if err != nil {
		return err
	}
	_, err = fmt.Println(escapeJSON(string(encoded)))
	return err
}
