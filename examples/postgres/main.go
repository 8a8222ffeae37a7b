// Postgres guards a row of PostgreSQL with a fence, so that a holder that stalls and loses its lock loses nobody's update.
//
//	cd examples/postgres && go run . postgres://user@host/database
//
// The lock is on an embedded node, and the row in a temporary table. `go test` starts a PostgreSQL of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

const account = "account:42"

// depositor is deposit, or another way to do the same.
type depositor func(ctx context.Context, locker *quorlock.Locker, db *pgx.Conn, id string, amount int64, pause func()) error

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run . postgres://user@host/database")
	}
	if err := run(context.Background(), os.Stdout, os.Args[1], deposit); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, url string, deposit depositor) error {
	config, err := pgx.ParseConfig(url)
	if err != nil { // it may quote the password
		return errors.New("the URL is not like postgres://user:password@host:port/database")
	}
	db, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	if _, err := db.Exec(ctx, "CREATE TEMPORARY TABLE accounts "+columns); err != nil {
		return err
	}
	if _, err := db.Exec(ctx, "INSERT INTO accounts VALUES ($1, 100)", account); err != nil {
		return err
	}
	if err := overtake(ctx, out, db, deposit); err != nil {
		return err
	}
	var balance int64
	if err := db.QueryRow(ctx, "SELECT balance FROM accounts").Scan(&balance); err != nil {
		return err
	}
	fmt.Fprintln(out, "the balance was 100, and is", balance)
	return nil
}

// overtake plays the worst order: A reads and loses its lock, B reads, A writes, B writes.
func overtake(ctx context.Context, out io.Writer, db *pgx.Conn, deposit depositor) error {
	cluster, err := locktest.Start(1)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var lockers [2]*quorlock.Locker // as two processes would have
	for i := range lockers {
		if lockers[i], err = cluster.Locker(); err != nil {
			return err
		}
	}

	stalled, resume, finished := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		finished <- deposit(ctx, lockers[0], db, account, 50, func() {
			close(stalled)
			<-resume
		})
	}()
	select {
	case <-stalled:
	case err := <-finished:
		return err
	}
	fmt.Fprintln(out, "A reads, stalls and loses its lock")
	if err := cluster.Lose(account); err != nil {
		return err
	}
	err = deposit(ctx, lockers[1], db, account, 7, func() {
		fmt.Fprintln(out, "B locks and reads")
		close(resume)
		fmt.Fprintln(out, "A deposits 50:", outcome(<-finished))
	})
	fmt.Fprintln(out, "B deposits 7:", outcome(err))
	return err
}

func outcome(err error) string {
	switch {
	case errors.Is(err, errStale):
		return "refused"
	case err == nil || errors.Is(err, quorlock.ErrLost):
		return "written"
	}
	return err.Error()
}
