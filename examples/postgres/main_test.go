//go:build unix

package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// depositAfterSelect checks the fence on the write alone.
func depositAfterSelect(ctx context.Context, locker *quorlock.Locker, db *pgx.Conn, id string, amount int64, pause func()) error {
	return quorlock.Do(ctx, locker.Mutex(id), func(ctx context.Context) error {
		fence, err := quorlock.LeaseFrom(ctx, id).Fence(ctx)
		if err != nil {
			return err
		}
		var balance int64
		if err := db.QueryRow(ctx, "SELECT balance FROM accounts WHERE id = $1", id).Scan(&balance); err != nil {
			return err
		}
		pause()
		const write = "UPDATE accounts SET balance = $3, fence = $2 WHERE id = $1 AND fence <= $2"
		written, err := db.Exec(context.WithoutCancel(ctx), write, id, fence, balance+amount)
		if err == nil && written.RowsAffected() == 0 {
			return errStale
		}
		return err
	})
}

func TestFence(t *testing.T) {
	url := startPostgres(t)

	t.Run("a paused holder's write is refused", func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out, url, deposit))
		assert.Contains(t, out.String(), "A deposits 50: refused\nB deposits 7: written\nthe balance was 100, and is 107\n")
	})

	t.Run("after a plain SELECT its write is accepted and then lost", func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out, url, depositAfterSelect))
		assert.Contains(t, out.String(), "A deposits 50: written\nB deposits 7: written\nthe balance was 100, and is 107\n")
	})

	t.Run("every accepted deposit counts while leases run out", func(t *testing.T) {
		fleet, db := rig.Real(t, 3), connect(t, url)
		_, err := db.Exec(t.Context(), "CREATE TABLE accounts "+columns+"; INSERT INTO accounts VALUES ('a', 0)")
		require.NoError(t, err)

		const workers, each = 4, 10
		var refused atomic.Int64
		var all sync.WaitGroup
		for range workers {
			locker := fleet.Process(quorlock.WithTTL(500*time.Millisecond), quorlock.WithWatchdog(false)).Locker
			conn, watch := connect(t, url), connect(t, url)
			stall := sync.OnceFunc(func() { awaitNextRead(t, watch) })
			all.Go(func() {
				for accepted := 0; accepted < each && !t.Failed(); {
					wrote := false
					err := deposit(t.Context(), locker, conn, "a", 1, func() {
						stall()
						wrote = true
					})
					switch {
					case errors.Is(err, errStale):
						refused.Add(1)
					case wrote:
						accepted++
					}
				}
			})
		}
		all.Wait()
		var balance int
		require.NoError(t, db.QueryRow(t.Context(), "SELECT balance FROM accounts").Scan(&balance))
		assert.Equal(t, workers*each, balance)
		assert.Positive(t, refused.Load())
	})
}

// awaitNextRead waits until a later holder has stamped the row, or for two seconds if no other worker is left.
func awaitNextRead(t *testing.T, db *pgx.Conn) {
	fence := func() (fence int64) {
		assert.NoError(t, db.QueryRow(t.Context(), "SELECT fence FROM accounts").Scan(&fence))
		return fence
	}
	for mine, end := fence(), time.Now().Add(2*time.Second); fence() == mine && time.Now().Before(end); {
		time.Sleep(5 * time.Millisecond)
	}
}

func TestBadURLIsNotQuoted(t *testing.T) {
	err := run(t.Context(), &strings.Builder{}, "postgres://user:hunter%zz@127.0.0.1/db", deposit)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter")
}
