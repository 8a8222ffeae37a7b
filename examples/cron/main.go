// Cron runs a job at most once per scheduled minute, although every replica's scheduler fires for it.
//
// Three replicas share three embedded nodes. They fire for the next three minutes at once, so as not to keep you waiting.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

const (
	maxDelay = time.Minute // a replica that is later than this, by its own clock, skips the run
	maxSkew  = time.Minute // between the replicas' clocks
	// The key outlasts every attempt at the same minute, even if the job is quick or its replica crashes.
	minHold = maxDelay + maxSkew
)

var errLate = errors.New("too late for this minute")

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// runOnce is what each replica's scheduler calls, with the time that the run was due rather than the time now. It
// returns nil without running job if another replica has taken that minute.
func runOnce(ctx context.Context, locker *quorlock.Locker, due time.Time, job func(context.Context) error) error {
	// With the minute in the name, one run's key never blocks the next. Nor does a run that is still going.
	name := "cron:report:" + due.UTC().Format("2006-01-02T15:04")
	lease, err := locker.Mutex(name, quorlock.WithMinHold(minHold)).TryLock(ctx)
	if errors.Is(err, quorlock.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = lease.Unlock(ctx) }()
	if time.Since(due) > maxDelay {
		return errLate // the key may be free only because an earlier run's has expired
	}
	return job(lease.Context(ctx))
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var replicas [3]*quorlock.Locker
	for i := range replicas {
		if replicas[i], err = cluster.Locker(); err != nil {
			return err
		}
	}

	logger, due := log.New(out, "", 0), time.Now().Truncate(time.Minute)
	for range 3 {
		due = due.Add(time.Minute)
		var wg sync.WaitGroup
		var errs [len(replicas)]error
		for i, locker := range replicas {
			wg.Go(func() {
				outcome := "skips it"
				errs[i] = runOnce(ctx, locker, due, func(context.Context) error {
					outcome = "runs the report"
					return nil
				})
				logger.Printf("%s: replica %d %s", due.Format("15:04"), i+1, outcome)
			})
		}
		wg.Wait()
		if err := errors.Join(errs[:]...); err != nil {
			return fmt.Errorf("%s: %w", due.Format("15:04"), err)
		}
	}
	return nil
}
