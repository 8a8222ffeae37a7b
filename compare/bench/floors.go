//go:build unix

package bench

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const floorTTL = 10 * time.Second

var compareAndDelete = redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)

// Floor is not a usable lock, but the least that one with a restart guard must do, on bare go-redis and for one caller: a
// SET with a GET of the marker, and a short release script. Each returns once a majority has answered.
func Floor() Contender {
	return Contender{"floor", func(t testing.TB, addrs []string) Lock {
		clients := Plain(t, addrs)
		for _, client := range clients {
			require.NoError(t, compareAndDelete.Load(t.Context(), client).Err())
			require.NoError(t, client.Set(t.Context(), "marker", strings.Repeat("m", 200), 0).Err())
		}
		ask := broadcaster(t, clients)
		return func(ctx context.Context, name string) (func() error, error) {
			err := ask(func(pipe redis.Pipeliner) {
				pipe.SetNX(ctx, name, "token", floorTTL)
				pipe.Get(ctx, "marker")
			})
			return func() error {
				return ask(func(pipe redis.Pipeliner) { compareAndDelete.EvalSha(ctx, pipe, []string{name}, "token") })
			}, err
		}
	}}
}

// broadcaster returns a function that sends one pipeline to every client, and waits for a majority.
func broadcaster(t testing.TB, clients []redis.UniversalClient) func(fill func(redis.Pipeliner)) error {
	send := func(client redis.UniversalClient, fill func(redis.Pipeliner)) error {
		pipe := client.Pipeline()
		fill(pipe)
		_, err := pipe.Exec(context.Background())
		return err
	}
	if len(clients) == 1 {
		return func(fill func(redis.Pipeliner)) error { return send(clients[0], fill) }
	}
	queues := make([]chan func(), len(clients))
	for i := range queues {
		queues[i] = make(chan func(), 4)
		t.Cleanup(func() { close(queues[i]) })
		go func() {
			for job := range queues[i] {
				job()
			}
		}()
	}
	return func(fill func(redis.Pipeliner)) (err error) {
		answers := make(chan error, len(clients))
		for i, client := range clients {
			queues[i] <- func() { answers <- send(client, fill) }
		}
		for range len(clients)/2 + 1 {
			err = errors.Join(err, <-answers)
		}
		return err
	}
}
