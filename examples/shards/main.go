// Shards has four workers claim three shards, one each, on three embedded nodes. The spare worker takes over from the
// first that leaves.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

var shards = []string{"shard:0", "shard:1", "shard:2"}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// work waits for a shard that nobody has, and consumes it until ctx ends or the shard is lost.
func work(ctx context.Context, locker *quorlock.Locker, consume func(ctx context.Context, shard string) error) error {
	lease, err := locker.AnyMutex(shards).Lock(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = lease.Unlock(ctx) }()
	return consume(lease.Context(ctx), lease.Name())
}

// claim is a worker's report that it has a shard, or why it has none.
type claim struct {
	worker int
	shard  string
	leave  func()
	err    error
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	claims := make(chan claim, len(shards)+1)
	for worker := range cap(claims) {
		locker, err := cluster.Locker()
		if err != nil {
			return err
		}
		workers.Go(func() {
			ctx, leave := context.WithCancel(ctx)
			defer leave()
			if err := work(ctx, locker, func(ctx context.Context, shard string) error {
				claims <- claim{worker: worker + 1, shard: shard, leave: leave}
				<-ctx.Done()
				return nil
			}); err != nil {
				claims <- claim{err: err}
			}
		})
	}
	for claimed := range cap(claims) {
		c := <-claims
		if c.err != nil {
			return c.err
		}
		fmt.Fprintf(out, "worker %d has %s\n", c.worker, c.shard)
		if claimed+1 == len(shards) {
			fmt.Fprintf(out, "worker %d leaves\n", c.worker)
			c.leave()
		}
	}
	return nil
}
