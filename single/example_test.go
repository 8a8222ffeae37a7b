package single_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/single"
)

func ExampleNew() {
	embedded, err := locktest.Start(1) // stands for your server
	if err != nil {
		panic(err)
	}
	defer embedded.Close()

	client := redis.NewClient(&redis.Options{Addr: embedded.Nodes[0].Addr()})
	defer client.Close()
	locker, err := single.New(client, quorlock.WithPrefix("lock:"))
	if err != nil {
		panic(err)
	}
	defer locker.Close()

	err = quorlock.Do(context.Background(), locker.Mutex("invoice:42"), func(ctx context.Context) error {
		fmt.Println("keys:", client.Keys(ctx, "lock:invoice:*").Val())
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output: keys: [lock:invoice:42]
}
