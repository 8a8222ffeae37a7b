package election_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quorlock/quorlock/election"
	"github.com/quorlock/quorlock/locktest"
)

func ExampleLead() {
	cluster, err := locktest.Start(1)
	if err != nil {
		log.Print(err)
		return
	}
	defer cluster.Close()
	locker, err := cluster.Locker()
	if err != nil {
		log.Print(err)
		return
	}

	ctx, stop := context.WithCancel(context.Background()) // in a service, signal.NotifyContext
	defer stop()
	err = election.Lead(ctx, locker.Mutex("scheduler"), func(ctx context.Context) error {
		fmt.Println("leading")
		stop()
		<-ctx.Done()
		fmt.Println("stepping down")
		return nil
	})
	fmt.Println(err)
	// Output:
	// leading
	// stepping down
	// context canceled
}
