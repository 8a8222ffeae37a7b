// Leader has two replicas elect one to do the work. It steps down when it loses the lock, and on SIGTERM it finishes the
// job in hand before it hands over. A watcher reports who leads.
//
// It starts three embedded nodes, takes two away until the leader has stepped down, and shuts down under the next leader.
// With -stay it runs on until SIGTERM or Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/election"
	"github.com/quorlock/quorlock/locktest"
)

// quiet replaces go-redis's logger, which reports each connection to a node that goes down.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func main() {
	redis.SetLogger(quiet{})
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	stay := flag.Bool("stay", false, "run until SIGTERM or Ctrl-C")
	flag.Parse()
	if err := run(*stay); err != nil {
		log.Fatal(err)
	}
}

// campaign runs one job after another whenever this replica leads, until shutdown ends.
func campaign(shutdown context.Context, locker *quorlock.Locker, logger *log.Logger, job func(context.Context)) error {
	return election.Lead(shutdown, locker.Mutex("leader"), func(term context.Context) error {
		logger.Print("leads")
		// term ends at a loss and at shutdown. This context ends only at a loss, so the job in hand can finish.
		lease := quorlock.LeaseFrom(term, "leader")
		held := lease.Context(context.WithoutCancel(term))
		for term.Err() == nil {
			job(held)
		}
		if err := lease.Err(); err != nil {
			logger.Print("steps down: ", err)
		} else {
			logger.Print("has drained, and hands over")
		}
		return nil
	})
}

// watch reports each change of leader, until ctx ends. Any process can do this, candidate or not.
func watch(ctx context.Context, locker *quorlock.Locker, logger *log.Logger) {
	for status, err := range locker.Watch(ctx, "leader") {
		switch {
		case err != nil:
			logger.Print("cannot tell: ", err)
		case status.Held:
			logger.Print("sees ", status.Holder)
		default:
			logger.Print("sees no leader")
		}
	}
}

func run(stay bool) error {
	shutdown, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()

	var outage sync.Once
	work := func(ctx context.Context, logger *log.Logger) {
		logger.Print("starts a job")
		outage.Do(func() { interrupt(ctx, cluster.Nodes[:2]) })
		if ctx.Err() == nil && !stay {
			log.Print("shutting down, as on SIGTERM")
			stop()
		}
		select {
		case <-time.After(500 * time.Millisecond):
			logger.Print("finishes the job")
		case <-ctx.Done():
			logger.Print("abandons the job")
		}
	}

	var all errgroup.Group
	for _, name := range []string{"replica 1", "replica 2"} {
		locker, err := cluster.Locker(quorlock.WithTTL(2*time.Second), quorlock.WithHolder(name))
		if err != nil {
			return err
		}
		logger := log.New(os.Stdout, name+" ", 0)
		all.Go(func() error {
			defer stop()
			err := campaign(shutdown, locker, logger, func(ctx context.Context) { work(ctx, logger) })
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		})
	}
	watcher, err := cluster.Locker()
	if err != nil {
		return err
	}
	watch(shutdown, watcher, log.New(os.Stdout, "watcher ", 0))
	return all.Wait()
}

// interrupt takes nodes away until term ends.
func interrupt(term context.Context, nodes []*locktest.Node) {
	log.Printf("%d nodes go down", len(nodes))
	for _, node := range nodes {
		node.Stop()
		defer node.Heal()
	}
	<-term.Done()
	log.Print("the nodes come back")
}
