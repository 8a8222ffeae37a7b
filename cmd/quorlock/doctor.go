package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

func newDoctor(d *deployment) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the servers are fit to keep locks",
		Long: `Check that the servers are fit to keep locks, and say what to change. It writes no key.

The exit code is 1 if there is a hazard, and 69 if too few servers can be reached to lock at all.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.doctor(cmd.Context()) },
	}
	return cmd
}

func (d *deployment) doctor(ctx context.Context) error {
	servers, err := d.servers()
	if err != nil {
		return err
	}
	// The library judges the prefix. Not the whole list: a server listed twice is for the report.
	locker, err := d.locker(servers[:1])
	if err != nil {
		return err
	}
	defer locker.Close()

	var exams []*exam
	for _, s := range servers {
		exams = append(exams, d.plan(ctx, s, len(servers) > 1)...)
	}
	var all sync.WaitGroup
	for _, e := range exams {
		if e.client != nil {
			all.Go(func() { e.examine(ctx) })
		}
	}
	all.Wait()
	if len(servers) > 1 {
		d.compare(exams)
	}
	return conclude(exams, len(servers))
}

// plan returns an exam for s, or for each master of a cluster.
func (d *deployment) plan(ctx context.Context, s server, quorum bool) []*exam {
	cluster, isCluster := s.client.(*redis.ClusterClient)
	keys := protocol.Keyspace{Prefix: d.prefix, Slotted: isCluster}
	if !isCluster {
		return []*exam{{name: s.name, client: s.client.(*redis.Client), keys: keys, key: probeKey(keys, 0), quorum: quorum}}
	}
	ctx, cancel := context.WithTimeout(ctx, examTimeout)
	defer cancel()
	whole := &exam{name: s.name}
	ranges, err := cluster.ClusterSlots(ctx).Result() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
	if err != nil {
		whole.unreachable(err)
		return []*exam{whole}
	}
	var exams []*exam
	unserved := 1 << 14
	for _, slots := range ranges {
		key := probeKey(keys, slots.Start)
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			continue
		}
		unserved -= slots.End - slots.Start + 1
		if !slices.ContainsFunc(exams, func(e *exam) bool { return e.client == master }) {
			exams = append(exams, &exam{name: master.Options().Addr, client: master, keys: keys, key: key})
		}
	}
	slices.SortFunc(exams, func(a, b *exam) int { return strings.Compare(a.name, b.name) })
	if unserved > 0 {
		whole.hazard("%s without a master: repair the cluster", count(unserved, "slot"))
		exams = append(exams, whole)
	}
	return exams
}

// compare adds what only the nodes of a quorum together can show.
func (d *deployment) compare(exams []*exam) {
	quarantine := defaultTTL
	if d.quarantine.given {
		quarantine = d.quarantine.Duration
	}
	inUse := slices.ContainsFunc(exams, func(e *exam) bool { return e.marker != nil })
	for i, e := range exams {
		if twin := slices.IndexFunc(exams[:i], e.sameServer); twin >= 0 {
			e.hazard("this is the same server as %s, and may vote only once: list each server once", exams[twin].name)
		}
		const recovering = "it is new or has lost its data: keep the other nodes up until its quarantine is over"
		switch m := e.marker; {
		case !e.markerRead:
		case quarantine == 0:
			e.fact("quarantine", "off")
			e.warn("if it restarts empty it can admit a second holder: leave --quarantine above 0")
		case m == nil && !inUse:
			e.fact("quarantine", "not begun: no node has voted since it started")
		case m == nil:
			e.fact("quarantine", "%v from its next vote", quarantine)
			e.warn(recovering)
		case m.Marker.Founded || m.Age >= quarantine:
			e.fact("quarantine", "no")
		default:
			e.fact("quarantine", "for another %v", (quarantine - m.Age).Round(time.Millisecond))
			e.warn(recovering)
		}
	}
}

// conclude prints the report.
func conclude(exams []*exam, servers int) error {
	var report strings.Builder
	hazards, warnings, reached := 0, 0, 0
	for _, e := range exams {
		fmt.Fprintln(&report, escape(e.name))
		for _, line := range slices.Concat(e.facts, e.hazards, e.warnings) {
			fmt.Fprintln(&report, " ", line)
		}
		fmt.Fprintln(&report)
		hazards, warnings = hazards+len(e.hazards), warnings+len(e.warnings)
		if e.reached {
			reached++
		}
	}
	if servers%2 == 0 {
		warnings++
		fmt.Fprintf(&report, "warning: %d nodes survive no more failures than %d: use an odd number\n", servers, servers-1)
	}
	fmt.Fprintf(&report, "%s, %s\n", count(hazards, "hazard"), count(warnings, "warning"))
	switch _, err := os.Stdout.WriteString(report.String()); {
	case reached < quorum.Majority(servers):
		return exit{exitUnavailable, err}
	case hazards > 0 || err != nil:
		return exit{exitFailure, err}
	}
	return nil
}
