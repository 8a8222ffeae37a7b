package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/acquire"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/vote"
)

const (
	examTimeout = 3 * time.Second // for each answer
	copyTimeout = 5 * time.Minute // for the copies that are due
	nodeTimeout = time.Second     // a Locker's default
	askAgain    = 250 * time.Millisecond
)

func newDoctor(d *deployment) *cobra.Command {
	var wait duration
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the servers are fit to keep locks",
		Long: `Check that the servers are fit to keep locks, and say what to change.

It takes a real lock under a name of its own, and finishes the copy to a restarted node if that is due. Give it the
flags that your programs use.

The exit code is 1 if there is a hazard, 69 if too few servers can be reached to lock at all, and 75 if --wait runs out.`,
		Example: "  quorlock doctor --wait 1m    # between two restarts",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return d.doctor(cmd.Context(), wait) },
	}
	cmd.Flags().VarP(&wait, "wait", "w", "wait at most this long until every server is up and trusted again")
	return cmd
}

func (d *deployment) doctor(ctx context.Context, wait duration) error {
	servers, err := d.servers()
	if err != nil {
		return err
	}
	for i, s := range servers {
		// The library refuses such a list, so there is nothing more to try.
		if slices.ContainsFunc(servers[:i], func(other server) bool { return other.name == s.name }) {
			twice := &exam{name: s.name}
			twice.listedTwice(s.name)
			return (&report{exams: []*exam{twice}}).conclude(os.Stdout, false)
		}
	}
	locker, err := d.locker(servers)
	if err != nil {
		return err
	}
	defer locker.Close()

	doc := doctor{
		deployment: d, entries: servers, locker: locker, nodes: (*acquire.Engine)(locker).Nodes(),
		call: vote.Call{Ctx: ctx, Timeouts: vote.Timeouts{Usual: examTimeout, Longest: examTimeout}},
	}
	deadline := time.Now().Add(wait.Duration)
	r := doc.diagnose()
	for !r.recovered() && time.Now().Before(deadline) {
		time.Sleep(askAgain)
		r = doc.diagnose()
	}
	return r.conclude(os.Stdout, wait.given)
}

// doctor asks the servers through a Locker's own links, so it sees what a program would.
type doctor struct {
	*deployment
	entries []server
	locker  *quorlock.Locker
	nodes   *vote.Nodes
	call    vote.Call
}

func (d *doctor) isQuorum() bool { return len(d.entries) > 1 }

func (d *doctor) diagnose() *report {
	r := &report{nodes: len(d.entries), exams: d.plan()}
	each(r.exams, (*exam).examine)
	if !r.majorityReached() {
		return r
	}
	d.finishCopies(&r.findings)
	if d.isQuorum() {
		findTwins(r.exams)
		d.tryLock(&r.findings, "", r.hazardCount() > 0)
	} else {
		each(r.exams, func(e *exam) { d.tryLock(&e.findings, e.server.Key, len(e.hazards) > 0) })
	}
	each(r.exams, (*exam).judgeRecovery)
	// A vote that a node answered before its copy can count for one node timeout more.
	if r.recovered() && slices.ContainsFunc(r.exams, func(e *exam) bool { return e.copied }) {
		time.Sleep(nodeTimeout)
	}
	return r
}

// plan returns an exam for each server, which for a cluster is each master.
func (d *doctor) plan() (exams []*exam) {
	for i, entry := range d.entries {
		servers, err := d.nodes.Servers(d.call, i)
		slices.SortFunc(servers, func(a, b vote.Server) int { return strings.Compare(a.Addr(), b.Addr()) })
		for _, s := range servers {
			e := &exam{doctor: d, name: entry.name, server: &s, inCluster: entry.isCluster()}
			if e.inCluster {
				e.name = s.Addr()
			}
			exams = append(exams, e)
		}
		if err == nil {
			continue
		}
		whole := &exam{name: entry.name}
		if len(servers) == 0 {
			whole.unreachable(err)
		} else {
			whole.hazard("%s: repair the cluster", reason(err))
		}
		exams = append(exams, whole)
	}
	return exams
}

// each takes one step at the same time in all exams that have a server.
func each(exams []*exam, step func(*exam)) {
	var all sync.WaitGroup
	for _, e := range exams {
		if e.server != nil {
			all.Go(func() { step(e) })
		}
	}
	all.Wait()
}

// finishCopies waits for the copies that the exams have started, by asking for each node's state.
func (d *doctor) finishCopies(f *findings) {
	ctx, cancel := context.WithTimeout(d.call.Ctx, copyTimeout)
	defer cancel()
	if err := d.nodes.AwaitCopies(vote.Call{Ctx: ctx}); err != nil {
		f.warn("the copy to a restarted node has not ended in %v", copyTimeout)
	}
}

func findTwins(exams []*exam) {
	for i, e := range exams {
		if twin := slices.IndexFunc(exams[:i], e.sameServer); twin >= 0 {
			e.listedTwice(exams[twin].name)
		}
	}
}

// tryLock takes a lock that nobody else wants, in the cluster slot of near. If a hazard has been found already, that
// explains a failure.
func (d *doctor) tryLock(f *findings, near string, explained bool) {
	name := strings.TrimPrefix(near, d.prefix) + "__quorlock__:doctor:" + rand.Text()
	ctx := d.call.Ctx
	lease, err := d.locker.Mutex(name, quorlock.WithFence(true)).TryLock(ctx)
	if err == nil {
		err = errors.Join(lease.Extend(ctx, 0), lease.Unlock(ctx))
	}
	switch {
	case err == nil:
		f.fact("trial", "locked, fenced, renewed and released")
	case explained || errors.Is(err, node.ErrRecovering):
		f.fact("trial", "failed: %s", plain(err))
	default:
		f.fact("trial", "failed")
		f.hazard("%s", plain(err))
	}
}
