// Vendorlimit keeps three replicas within a vendor's limit of four calls at a time, on three embedded nodes.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

const limit = 4

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// callVendor runs call once fewer than limit calls are running, in all replicas together.
func callVendor(ctx context.Context, locker *quorlock.Locker, call func(context.Context) error) error {
	slots := locker.Semaphore("vendor:geocoder", limit, quorlock.WithMaxWait(30*time.Second))
	return quorlock.Do(ctx, slots, call)
}

// vendor stands for the service, and counts its calls.
type vendor struct {
	mu                   sync.Mutex
	running, most, total int
}

func (v *vendor) call(context.Context) error {
	v.mu.Lock()
	v.running++
	v.most = max(v.most, v.running)
	v.mu.Unlock()

	time.Sleep(100 * time.Millisecond)

	v.mu.Lock()
	defer v.mu.Unlock()
	v.running--
	v.total++
	return nil
}

func run(ctx context.Context, out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var geocoder vendor
	var requests errgroup.Group
	for range 3 {
		locker, err := cluster.Locker()
		if err != nil {
			return err
		}
		for range 8 {
			requests.Go(func() error { return callVendor(ctx, locker, geocoder.call) })
		}
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d calls, at most %d at a time\n", geocoder.total, geocoder.most)
	return nil
}
