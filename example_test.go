package quorlock_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

// embeddedLocker stands for single.New or redlock.New.
func embeddedLocker(opts ...quorlock.Option) (locker *quorlock.Locker, stop func()) {
	cluster, err := locktest.Start(1)
	if err != nil {
		panic(err)
	}
	if locker, err = cluster.Locker(opts...); err != nil {
		panic(err)
	}
	return locker, cluster.Close
}

func ExampleDo() {
	locker, stop := embeddedLocker() // or single.New, or redlock.New
	defer stop()

	err := quorlock.Do(context.Background(), locker.Mutex("invoice:42"), func(ctx context.Context) error {
		fmt.Println("settling invoice 42")
		return ctx.Err() // ctx ends if the lock is lost
	})
	fmt.Println("error:", err)
	// Output:
	// settling invoice 42
	// error: <nil>
}

// A call that the holder makes with the lease's context nests, and one without it has to wait.
func ExampleDo_reentrant() {
	locker, stop := embeddedLocker()
	defer stop()
	mutex := locker.Mutex("invoice:42", quorlock.WithHolder("billing"))

	err := quorlock.Do(context.Background(), mutex, func(ctx context.Context) error {
		_, err := mutex.TryLock(quorlock.WithoutLeases(ctx))
		fmt.Println("without the lease:", err)

		return quorlock.Do(ctx, mutex, func(context.Context) error {
			fmt.Println("with it: nested")
			return nil
		})
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// without the lease: quorlock: locked: "invoice:42" is held by "billing"
	// with it: nested
}

func ExampleMutex_tryLock() {
	locker, stop := embeddedLocker()
	defer stop()
	ctx := context.Background()

	for range 2 {
		lease, err := locker.Mutex("reindex").TryLock(ctx)
		switch {
		case errors.Is(err, quorlock.ErrLocked):
			fmt.Println("somebody else is at it")
		case err != nil:
			fmt.Println("cannot tell:", err)
		default:
			defer func() { _ = lease.Unlock(ctx) }()
			fmt.Println("reindexing")
		}
	}
	// Output:
	// reindexing
	// somebody else is at it
}

// A resource that remembers the highest fence refuses a holder that has been overtaken.
func ExampleLease_Fence() {
	locker, stop := embeddedLocker()
	defer stop()

	var fences []int64
	for range 2 {
		err := quorlock.Do(context.Background(), locker.Mutex("account:7"), func(ctx context.Context) error {
			fence, err := quorlock.LeaseFrom(ctx, "account:7").Fence(ctx)
			fences = append(fences, fence)
			return err
		})
		if err != nil {
			panic(err)
		}
	}

	var highest int64
	write := func(fence int64) bool { // UPDATE ... SET fence = $1 WHERE fence <= $1
		highest = max(highest, fence)
		return fence == highest
	}
	fmt.Println("the second holder's write is accepted:", write(fences[1]))
	fmt.Println("the first holder's late write is accepted:", write(fences[0]))
	// Output:
	// the second holder's write is accepted: true
	// the first holder's late write is accepted: false
}

func ExampleLocker_RWMutex() {
	locker, stop := embeddedLocker()
	defer stop()
	ctx, catalog := context.Background(), locker.RWMutex("catalog")

	for i := range 2 {
		lease, err := catalog.RLocker().Lock(ctx)
		if err != nil {
			panic(err)
		}
		defer func() { _ = lease.Unlock(ctx) }()
		fmt.Println("reader", i+1, "is in")
	}
	_, err := catalog.TryLock(ctx)
	fmt.Println("writer:", err)
	// Output:
	// reader 1 is in
	// reader 2 is in
	// writer: quorlock: locked: "catalog"
}

func ExampleLocker_MultiMutex() {
	locker, stop := embeddedLocker()
	defer stop()
	both := locker.MultiMutex([]string{"account:9", "account:7"})

	err := quorlock.Do(context.Background(), both, func(ctx context.Context) error {
		fmt.Println("holding", both.Name())
		return quorlock.Do(ctx, locker.Mutex("account:9"), func(context.Context) error {
			fmt.Println("a member nests")
			return nil
		})
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// holding account:7,account:9
	// a member nests
}

// A request takes the lock and hands it to a worker, with no moment at which it is free.
func ExampleLease_Detach() {
	locker, stop := embeddedLocker()
	defer stop()
	ctx := context.Background()

	lease, err := locker.Mutex("export:3").Lock(ctx)
	if err != nil {
		panic(err)
	}
	token, err := lease.Detach()
	if err != nil {
		panic(err)
	}

	// In any process that is sent the token:
	resumed, err := locker.Resume(ctx, "export:3", token)
	if err != nil {
		panic(err)
	}
	_, err = locker.Resume(ctx, "export:3", token)
	fmt.Println("the token is spent:", errors.Is(err, quorlock.ErrLost))
	fmt.Println("unlock:", resumed.Unlock(ctx))
	// Output:
	// the token is spent: true
	// unlock: <nil>
}

func ExampleLocker_Inspect() {
	locker, stop := embeddedLocker(quorlock.WithHolder("billing-1"))
	defer stop()

	err := quorlock.Do(context.Background(), locker.Mutex("invoice:42"), func(ctx context.Context) error {
		status, err := locker.Inspect(ctx, "invoice:42")
		fmt.Printf("held: %t, by %q, with %d waiting\n", status.Held, status.Holder, status.Waiters)
		return err
	})
	if err != nil {
		panic(err)
	}
	// Output: held: true, by "billing-1", with 0 waiting
}

// A replica whose scheduler fires a little late finds the job taken, although it is over.
func ExampleWithMinHold() {
	locker, stop := embeddedLocker()
	defer stop()
	nightly := locker.Mutex("cron:nightly", quorlock.WithHolder("replica 1"), quorlock.WithMinHold(time.Minute), quorlock.WithMaxWait(0))

	for replica := range 2 {
		err := quorlock.Do(context.Background(), nightly, func(context.Context) error {
			fmt.Println("replica", replica+1, "runs the job")
			return nil
		})
		if err != nil {
			fmt.Println("replica", replica+1, "skips it:", err)
		}
	}
	// Output:
	// replica 1 runs the job
	// replica 2 skips it: quorlock: locked: "cron:nightly" is held by "replica 1"
}

func ExampleWithObserver() {
	locker, stop := embeddedLocker(quorlock.WithObserver(quorlock.ObserverFunc(func(_ context.Context, e quorlock.Event) {
		if e.Kind == quorlock.EventAcquired || e.Kind == quorlock.EventReleased {
			fmt.Println(e.Kind, e.Name)
		}
	})))
	defer stop() // closing the Locker delivers the last events

	err := quorlock.Do(context.Background(), locker.Mutex("invoice:42"), func(context.Context) error { return nil })
	if err != nil {
		panic(err)
	}
	// Output:
	// acquired invoice:42
	// released invoice:42
}
