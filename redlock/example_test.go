package redlock_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/redlock"
)

func ExampleNew() {
	embedded, err := locktest.Start(3) // stands for three independent masters
	if err != nil {
		panic(err)
	}
	defer embedded.Close()

	var clients []redis.UniversalClient
	for _, node := range embedded.Nodes {
		client := redis.NewClient(&redis.Options{Addr: node.Addr()})
		defer client.Close()
		clients = append(clients, client)
	}
	locker, err := redlock.New(clients)
	if err != nil {
		panic(err)
	}
	defer locker.Close()

	embedded.Nodes[0].Stop()
	err = quorlock.Do(context.Background(), locker.Mutex("invoice:42"), func(context.Context) error {
		fmt.Println("locked, with one node of three down")
		return nil
	})
	if err != nil {
		panic(err)
	}
	// Output: locked, with one node of three down
}
