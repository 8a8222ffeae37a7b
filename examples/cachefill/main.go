// Cachefill has thirty requests in three replicas miss one cache entry, and only one of them compute it.
//
// One embedded node keeps the cache and the locks.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type cache struct {
	redis   redis.UniversalClient
	locker  *quorlock.Locker
	compute func(ctx context.Context, key string) (string, error)
}

// get returns the cached value, and computes it if nobody else is doing so.
func (c *cache) get(ctx context.Context, key string) (string, error) {
	value, err := c.redis.Get(ctx, key).Result()
	if !errors.Is(err, redis.Nil) {
		return value, err
	}
	err = quorlock.Do(ctx, c.locker.Mutex("fill:"+key), func(ctx context.Context) error {
		// Look again: the holder before this one has most likely filled it.
		if value, err = c.redis.Get(ctx, key).Result(); !errors.Is(err, redis.Nil) {
			return err
		}
		if value, err = c.compute(ctx, key); err != nil {
			return err
		}
		return c.redis.Set(ctx, key, value, time.Hour).Err()
	})
	return value, err
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(1)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var computed, served atomic.Int32
	compute := func(context.Context, string) (string, error) {
		computed.Add(1)
		time.Sleep(100 * time.Millisecond)
		return "42", nil
	}
	var requests errgroup.Group
	for range 3 {
		locker, err := cluster.Locker()
		if err != nil {
			return err
		}
		replica := &cache{cluster.Clients()[0], locker, compute}
		for range 10 {
			requests.Go(func() error {
				value, err := replica.get(ctx, "report")
				if value == "42" {
					served.Add(1)
				}
				return err
			})
		}
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(out, "requests served: %d, computations: %d\n", served.Load(), computed.Load())
	return nil
}
