// Leader has two replicas elect one to do the work. It steps down when it loses the lock, and on SIGTERM it finishes the
// job in hand before it hands over.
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

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

func main() {
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	stay := flag.Bool("stay", false, "run until SIGTERM or Ctrl-C")
	flag.Parse()
	if err := run(*stay); err != nil {
		log.Fatal(err)
	}
}

// campaign runs one job after another whenever it has the lock, until shutdown ends.
func campaign(shutdown context.Context, mutex quorlock.Mutex, logger *log.Logger, job func(context.Context)) error {
	for shutdown.Err() == nil {
		lease, err := mutex.Lock(shutdown) // rides out outages
		if errors.Is(err, context.Canceled) {
			break
		}
		if err != nil {
			return err
		}
		logger.Print("leads")
		// Loss interrupts a job. Shutdown does not, and the lease is renewed while the job drains.
		term := lease.Context(context.WithoutCancel(shutdown))
		for term.Err() == nil && shutdown.Err() == nil {
			job(term)
		}
		if err := lease.Err(); err != nil {
			logger.Print("steps down: ", err)
		} else {
			logger.Print("has drained, and hands over")
		}
		_ = lease.Unlock(shutdown) // releases even though shutdown has ended
	}
	return nil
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

	var wg sync.WaitGroup
	var errs [2]error
	for i, name := range []string{"replica 1 ", "replica 2 "} {
		locker, err := cluster.Locker(quorlock.WithTTL(2 * time.Second))
		if err != nil {
			return err
		}
		logger := log.New(os.Stdout, name, 0)
		wg.Go(func() {
			errs[i] = campaign(shutdown, locker.Mutex("leader"), logger, func(ctx context.Context) { work(ctx, logger) })
		})
	}
	wg.Wait()
	return errors.Join(errs[:]...)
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
