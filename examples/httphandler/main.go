// Httphandler serves a request under a lock, and tells a busy order (409) from an outage of Redis (503).
//
// It starts three embedded nodes and a server on a free loopback port, sends itself four requests, and ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

// prefix makes keys of the form lock:system:business:id, such as lock:shop:payment:42.
const prefix = "lock:shop:"

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func newHandler(locker *quorlock.Locker, pay func(ctx context.Context, order string) error) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
		order, started := r.PathValue("id"), false
		// A longer MaxWait would queue a duplicate request for that long before the same choice of status.
		mutex := locker.Mutex("payment:"+order, quorlock.WithMaxWait(0))
		err := quorlock.Do(r.Context(), mutex, func(ctx context.Context) error {
			started = true
			return pay(ctx, order)
		})
		switch {
		case err == nil:
			fmt.Fprintln(w, "paid")
		case started: // pay failed, or the lock was lost while it ran: do not invite a blind retry
			http.Error(w, "the payment may not have gone through", http.StatusInternalServerError)
		case errors.Is(err, quorlock.ErrLocked):
			http.Error(w, "another request is paying this order", http.StatusConflict)
		case errors.Is(err, quorlock.ErrInvalid):
			http.Error(w, "the order id is too long", http.StatusBadRequest)
		default: // ErrUnavailable, or ErrClosed during shutdown
			w.Header().Set("Retry-After", "1")
			http.Error(w, "nothing was paid: try again later", http.StatusServiceUnavailable)
		}
	})
	return mux
}

func run(out io.Writer) error {
	cluster, err := locktest.Start(3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	locker, err := cluster.Locker(quorlock.WithPrefix(prefix))
	if err != nil {
		return err
	}
	server := httptest.NewServer(newHandler(locker, func(context.Context, string) error { return nil }))
	defer server.Close()
	post := func(situation, order string) error {
		response, err := server.Client().Post(server.URL+"/orders/"+order+"/pay", "", nil)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "order %s, %s: %s\n", order, situation, response.Status)
		return response.Body.Close()
	}

	err = quorlock.Do(context.Background(), locker.Mutex("payment:42"), func(context.Context) error {
		return errors.Join(post("while it is being paid", "42"), post("meanwhile", "43"))
	})
	if err != nil {
		return err
	}
	cluster.Nodes[0].Stop()
	if err := post("with one node of three down", "44"); err != nil {
		return err
	}
	cluster.Nodes[1].Stop()
	return post("with two down", "45")
}
