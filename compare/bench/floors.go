//go:build unix

package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/quorum"
)

// Floors are not usable locks. Each does only a part of quorlock's work, so that its rate bounds what tuning the rest
// could gain.

const floorTTL = 10 * time.Second

var (
	compareAndDelete = redis.NewScript(`return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`)
	readMarker       = redis.NewScript(`redis.call('INFO', 'server') redis.call('TIME') return redis.call('GET', KEYS[1]) or ''`)
)

// Bare is go-redis alone, for one caller: a SET and a compared release, which return once a majority has answered. With
// marker, each SET is followed by the three reads that the restart guard needs.
func Bare(name string, marker bool) Contender {
	return Contender{name, func(t testing.TB, addrs []string) Lock {
		clients := Plain(t, addrs)
		for _, client := range clients {
			require.NoError(t, errors.Join(compareAndDelete.Load(t.Context(), client).Err(), readMarker.Load(t.Context(), client).Err()))
		}
		ask := broadcaster(t, clients)
		return func(ctx context.Context, name string) (func() error, error) {
			err := ask(func(pipe redis.Pipeliner) {
				if pipe.SetNX(ctx, name, "token", floorTTL); marker {
					readMarker.EvalSha(ctx, pipe, []string{"marker"})
				}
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
		for range quorum.Majority(len(clients)) {
			err = errors.Join(err, <-answers)
		}
		return err
	}
}
