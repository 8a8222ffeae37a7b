// Peer is a process that uses locks as its input tells it to. It builds against every version of the library.
//
// Its arguments are the servers. It reads one order a line, and prints "ok <result>" or "error <text>" for each.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

var ctx = context.Background()

type peer struct {
	*quorlock.Locker
	leases map[string]*quorlock.Lease
}

// quiet keeps go-redis from logging every failed dial.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func main() {
	redis.SetLogger(quiet{})
	locker, err := connect(os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	orders := make(chan []string, 1)
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			orders <- strings.Fields(in.Text())
		}
		os.Exit(0) // the test is gone
	}()
	p := peer{locker, map[string]*quorlock.Lease{}}
	for order := range orders {
		if result, err := p.obey(order[0], order[1], order[2:]); err != nil {
			fmt.Printf("error %q\n", err)
		} else {
			fmt.Println("ok", result)
		}
	}
}

func connect(addrs []string) (*quorlock.Locker, error) {
	var clients []redis.UniversalClient
	for _, addr := range addrs {
		clients = append(clients, redis.NewClient(&redis.Options{Addr: addr}))
	}
	opts := []quorlock.Option{quorlock.WithHolder("peer"), quorlock.WithNodeTimeout(3 * time.Second)}
	if len(clients) == 1 {
		return single.New(clients[0], opts...)
	}
	return redlock.New(clients, opts...)
}

func (p peer) obey(verb, name string, args []string) (result string, err error) {
	switch verb {
	case "lock":
		p.leases[name], err = p.mutex(name, args).Lock(ctx)
	case "try":
		p.leases[name], err = p.mutex(name, args).TryLock(ctx)
	case "resume":
		p.leases[name], err = p.Resume(ctx, name, args[0])
	case "renew":
		err = p.leases[name].Extend(ctx, 0)
	case "unlock":
		err = p.leases[name].Unlock(ctx)
	case "detach":
		return p.leases[name].Detach()
	case "fence":
		fence, err := p.leases[name].Fence(ctx)
		return strconv.FormatInt(fence, 10), err
	case "inspect":
		status, err := p.Inspect(ctx, name)
		return fmt.Sprintf("held=%t holder=%s readers=%d waiters=%d", status.Held, status.Holder, status.Readers, status.Waiters), err
	case "force":
		err = p.ForceUnlock(ctx, name)
	case "work":
		err = p.work(name, args[0])
	default:
		err = errors.New("unknown order")
	}
	return "", err
}

// mutex takes the words "read", "ttl=<duration>", "minhold=<duration>", "timeout=<duration>" and "backoff=<duration>".
func (p peer) mutex(name string, words []string) quorlock.Mutex {
	options := map[string]func(time.Duration) quorlock.Option{
		"ttl":     quorlock.WithTTL,
		"minhold": quorlock.WithMinHold,
		"timeout": quorlock.WithNodeTimeout,
		"backoff": func(d time.Duration) quorlock.Option { return quorlock.WithBackoff(quorlock.ConstantBackoff(d)) },
	}
	var opts []quorlock.Option
	read := false
	for _, word := range words {
		if word == "read" {
			read = true
			continue
		}
		option, text, _ := strings.Cut(word, "=")
		d, err := time.ParseDuration(text)
		if err != nil {
			log.Fatal(err)
		}
		opts = append(opts, options[option](d))
	}
	if read {
		return p.RWMutex(name, opts...).RLocker()
	}
	return p.Mutex(name, opts...)
}
