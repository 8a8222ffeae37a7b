// Scheduler has three replicas schedule the same gocron job for every second. Each tick runs on one of them.
//
// They share three embedded nodes, and stop after three ticks.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/gocronlock"
	"github.com/quorlock/quorlock/locktest"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// newScheduler is what each replica calls.
func newScheduler(locker *quorlock.Locker, report func()) (gocron.Scheduler, error) {
	ticks, err := gocronlock.NewLocker(locker)
	if err != nil {
		return nil, err
	}
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(ticks))
	if err != nil {
		return nil, err
	}
	_, err = scheduler.NewJob(gocron.CronJob("* * * * * *", true), gocron.NewTask(report), gocron.WithName("report"))
	return scheduler, err
}

func run(out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	runs := make(chan string, 100)
	for replica := range 3 {
		locker, err := cluster.Locker()
		if err != nil {
			return err
		}
		scheduler, err := newScheduler(locker, func() {
			runs <- fmt.Sprintf("%s: replica %d runs the report", time.Now().Format(time.TimeOnly), replica+1)
		})
		if err != nil {
			return err
		}
		scheduler.Start()
		defer func() { _ = scheduler.Shutdown() }()
	}
	for range 3 {
		fmt.Fprintln(out, <-runs)
	}
	return nil
}
