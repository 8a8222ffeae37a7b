// Idempotency charges a card at most once for each idempotency key, and lets a charge that was declined be tried again.
//
// A client sends one request three times, each time to another replica. They share three embedded nodes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

var (
	errDuplicate = errors.New("this request has been made already")
	errDeclined  = errors.New("the card was declined")
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// chargeOnce runs charge, unless a request with the same key has done so in the last 24 hours.
func chargeOnce(ctx context.Context, locker *quorlock.Locker, key string, charge func(context.Context) error) error {
	lease, err := locker.Mutex("charge:"+key, quorlock.WithMinHold(24*time.Hour)).TryLock(ctx)
	if errors.Is(err, quorlock.ErrLocked) {
		return errDuplicate
	}
	if err != nil {
		return err
	}
	defer func() { _ = lease.Unlock(ctx) }() // the key stays until its 24 hours are over
	err = charge(lease.Context(ctx))
	if errors.Is(err, errDeclined) { // after any other error, the money may have moved
		_ = lease.Abort(ctx)
	}
	return err
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for i, bank := range []error{errDeclined, nil, nil} {
		locker, err := cluster.Locker()
		if err != nil {
			return err
		}
		switch err := chargeOnce(ctx, locker, "7f3a", func(context.Context) error { return bank }); {
		case err == nil:
			fmt.Fprintf(out, "request %d: charged\n", i+1)
		case errors.Is(err, errDeclined), errors.Is(err, errDuplicate):
			fmt.Fprintf(out, "request %d: %v\n", i+1, err)
		default:
			return err
		}
	}
	return nil
}
