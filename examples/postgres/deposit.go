package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/quorlock/quorlock"
)

const columns = "(id text PRIMARY KEY, balance bigint NOT NULL, fence bigint NOT NULL DEFAULT 0)"

const (
	// The read stamps the row. After a plain SELECT, an earlier holder could still write, and this one would undo that.
	readSQL = "UPDATE accounts SET fence = $2 WHERE id = $1 AND fence <= $2 RETURNING balance"
	// The write goes through only if nobody has read the row since.
	writeSQL = "UPDATE accounts SET balance = $3 WHERE id = $1 AND fence = $2"
)

var errStale = errors.New("a later holder has used the account, or it does not exist")

// deposit adds amount to an account. It calls pause between its read and its write.
func deposit(ctx context.Context, locker *quorlock.Locker, db *pgx.Conn, id string, amount int64, pause func()) error {
	return quorlock.Do(ctx, locker.Mutex(id), func(ctx context.Context) error {
		fence, err := quorlock.LeaseFrom(ctx, id).Fence(ctx)
		if err != nil {
			return err
		}
		// Cancelling cannot call back a statement that is on its way, so leave it to the fence.
		ctx = context.WithoutCancel(ctx)
		var balance int64
		err = db.QueryRow(ctx, readSQL, id, fence).Scan(&balance)
		if errors.Is(err, pgx.ErrNoRows) {
			return errStale
		}
		if err != nil {
			return err
		}
		pause()
		written, err := db.Exec(ctx, writeSQL, id, fence, balance+amount)
		if err == nil && written.RowsAffected() == 0 {
			return errStale
		}
		return err
	})
}
