// Transfer moves money between two accounts under a MultiMutex, with fenced writes, on three embedded nodes.
//
// Transfers in opposite directions do not deadlock, and one that stalls and loses its lock cannot undo its successor.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// transfer moves amount between two accounts. It calls pause between its read and its write.
func transfer(ctx context.Context, locker *quorlock.Locker, db *bank, from, to string, amount int, pause func()) error {
	return quorlock.Do(ctx, locker.MultiMutex([]string{from, to}), func(ctx context.Context) error {
		fence, err := quorlock.LeaseFrom(ctx, from).Fence(ctx) // valid for both accounts
		if err != nil {
			return err
		}
		balances, err := db.read(fence, from, to)
		if err != nil {
			return err
		}
		if balances[from] < amount {
			return errFunds
		}
		balances[from] -= amount
		balances[to] += amount
		pause()
		return db.write(fence, balances)
	})
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(3)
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
	const a, b = "account:a", "account:b"
	db := &bank{rows: map[string]row{a: {balance: 100}, b: {balance: 100}}}

	var wg sync.WaitGroup
	var errs [2]error
	for i, way := range [2][2]string{{a, b}, {b, a}} {
		wg.Go(func() {
			for n := 0; n < 10 && errs[i] == nil; n++ {
				errs[i] = transfer(ctx, lockers[i], db, way[0], way[1], 3+2*i, func() {})
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	fmt.Fprintln(out, "after 10 transfers of 3 from a to b, and 10 of 5 back:", db)

	stalled := transfer(ctx, lockers[0], db, a, b, 50, func() {
		fmt.Fprintln(out, "a transfer of 50 stalls, loses its lock, and is overtaken by one of 7")
		if err = errors.Join(cluster.Lose(a), cluster.Lose(b)); err == nil {
			err = transfer(ctx, lockers[1], db, a, b, 7, func() {})
		}
	})
	if err != nil {
		return err
	}
	if !errors.Is(stalled, errStale) {
		return errors.Join(errors.New("the stalled transfer was not fenced off"), stalled)
	}
	fmt.Fprintln(out, "its late write is refused:", db)
	return nil
}
