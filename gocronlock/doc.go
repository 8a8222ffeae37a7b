// Package gocronlock makes the replicas of a service that uses github.com/go-co-op/gocron/v2 run each job once.
//
// A [Locker] is for jobs on a wall-clock schedule, such as CronJob and DailyJob. Each tick runs on the replica that
// reaches it first.
//
//	ticks, err := gocronlock.NewLocker(locker)
//	...
//	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(ticks))
//
// An [Elector] is for jobs at an interval, such as DurationJob. Each replica counts the interval from its own start, so
// there is no common tick to lock. One replica runs all jobs instead.
//
//	elector := gocronlock.NewElector(locker.Mutex("scheduler"))
//	defer elector.Close()
//	scheduler, err := gocron.NewScheduler(gocron.WithDistributedElector(elector))
//
// It needs gocron v2.2.6 or later: earlier versions never schedule a job again after they have skipped it.
//
// gocron does not stop a job whose lock is lost. A job that must never run beside itself takes a lock of its own, with
// [quorlock.Do].
package gocronlock
