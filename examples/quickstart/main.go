// Quickstart has competing workers sell a fixed stock under one lock, and checks the total.
//
// It needs nothing but Go: it starts five embedded nodes, and stops two of them during the sale. With
// -redis URL[,URL...] it uses real servers and stops none. One URL is single mode, and several are a quorum.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const (
	workers = 4
	stock   = 100
)

// quiet replaces go-redis's logger, which reports each connection to a node that goes down.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func main() {
	redis.SetLogger(quiet{})
	log.SetFlags(0)
	run := onEmbedded
	flag.Func("redis", "use the real servers at `URL[,URL...]`, not five embedded nodes", func(urls string) error {
		run = func(out io.Writer) error { return onServers(out, urls) }
		return nil
	})
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatal("usage: quickstart [-redis URL[,URL...]]")
	}
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func onEmbedded(out io.Writer) error {
	cluster, err := locktest.Start(5)
	if err != nil {
		return err
	}
	defer cluster.Close()
	failing := map[int64]int{70: 4, 40: 5} // items left: node
	// Embedded nodes are far slower than Redis, and share the workers' CPU.
	patience := []quorlock.Option{quorlock.WithMaxWait(time.Minute), quorlock.WithNodeTimeout(5 * time.Second)}
	return sale(out, cluster.Clients(), patience, func(left int64) {
		if n, ok := failing[left]; ok {
			cluster.Nodes[n-1].Stop()
			fmt.Fprintf(out, "node %d goes down with %d items left\n", n, left)
		}
	})
}

func onServers(out io.Writer, urls string) error {
	var clients []redis.UniversalClient
	for i, url := range strings.Fields(strings.ReplaceAll(urls, ",", " ")) {
		opts, err := redis.ParseURL(url)
		// The parser's error may quote the password, and a # in one would make its start the address.
		if err != nil || strings.Contains(url, "#") {
			return fmt.Errorf("-redis: URL %d is not like redis://[user:password@]host:port[/db]", i+1)
		}
		client := redis.NewClient(opts)
		defer client.Close()
		clients = append(clients, client)
	}
	if len(clients) == 0 {
		return errors.New("-redis: there is no URL")
	}
	return sale(out, clients, []quorlock.Option{quorlock.WithMaxWait(5 * time.Second)}, func(int64) {})
}

// sale sells the whole stock. It calls afterSale under the lock.
func sale(out io.Writer, clients []redis.UniversalClient, opts []quorlock.Option, afterSale func(left int64)) error {
	// Each worker has a Locker of its own, as a process would, so only Redis keeps them apart.
	var mutexes [workers]quorlock.Mutex
	for i := range mutexes {
		locker, err := newLocker(clients)
		if err != nil {
			return err
		}
		defer locker.Close()
		mutexes[i] = locker.Mutex("quorlock-quickstart:stock", opts...)
	}
	mode := "a single node"
	if len(clients) > 1 {
		mode = fmt.Sprintf("a quorum of %d nodes", len(clients))
	}
	fmt.Fprintf(out, "%d workers sell %d items, with the lock on %s\n", workers, stock, mode)

	var (
		shelf atomic.Int64 // stands for a row in a database
		sold  [workers]int
		errs  [workers]error
		wg    sync.WaitGroup
	)
	shelf.Store(stock)
	for i, mutex := range mutexes {
		wg.Go(func() {
			for errs[i] == nil && shelf.Load() > 0 {
				errs[i] = quorlock.Do(context.Background(), mutex, func(context.Context) error {
					// Read, pause, write: without the lock, two workers would sell the same item.
					if left := shelf.Load(); left > 0 {
						time.Sleep(2 * time.Millisecond)
						shelf.Store(left - 1)
						sold[i]++
						afterSale(left - 1)
					}
					return nil
				})
			}
		})
	}
	wg.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}

	total := 0
	for i, n := range sold {
		fmt.Fprintf(out, "worker %d sold %d\n", i+1, n)
		total += n
	}
	if total != stock {
		return fmt.Errorf("sold %d items from a stock of %d", total, stock)
	}
	fmt.Fprintf(out, "ok: sold %d of %d, none twice\n", total, stock)
	return nil
}

// newLocker is the only place where the two modes differ.
func newLocker(clients []redis.UniversalClient) (*quorlock.Locker, error) {
	if len(clients) == 1 {
		return single.New(clients[0])
	}
	return redlock.New(clients)
}
