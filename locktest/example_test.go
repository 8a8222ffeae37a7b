package locktest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

// In a test, NewCluster(t, 3) starts and closes the nodes, and New(t) gives a Locker in one line.
func Example() {
	cluster, err := locktest.Start(3)
	if err != nil {
		panic(err)
	}
	defer cluster.Close()
	locker, err := cluster.Locker()
	if err != nil {
		panic(err)
	}

	cluster.Nodes[0].Stop()
	cluster.Nodes[1].Cut()
	_, err = locker.Mutex("job").TryLock(context.Background())
	fmt.Println("unavailable:", errors.Is(err, quorlock.ErrUnavailable))
	// Output: unavailable: true
}

func ExampleCluster_Lose() {
	cluster, err := locktest.Start(1)
	if err != nil {
		panic(err)
	}
	defer cluster.Close()
	locker, err := cluster.Locker()
	if err != nil {
		panic(err)
	}

	err = quorlock.Do(context.Background(), locker.Mutex("job"), func(ctx context.Context) error {
		if err := cluster.Lose("job"); err != nil {
			return err
		}
		_ = quorlock.LeaseFrom(ctx, "job").Extend(ctx, 0) // finds out now, not at the next renewal
		<-ctx.Done()
		return nil
	})
	fmt.Println("lost:", errors.Is(err, quorlock.ErrLost))
	// Output: lost: true
}
