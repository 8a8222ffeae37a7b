package watchdog_test

import (
	"fmt"
	"time"

	"github.com/quorlock/quorlock/watchdog"
)

// session is something that a server keeps for a minute at a time.
type session struct{ news chan string }

func (s session) Renew(w *watchdog.Watch) {
	go func() { // Renew must not block
		sent := time.Now() // the server may start its minute as early as this
		if err := s.keepAlive(); err != nil {
			w.Failed()
		} else if w.Renewed(watchdog.Term{Until: sent.Add(time.Minute), RenewAt: sent.Add(20 * time.Second)}) {
			s.news <- "renewed"
		}
	}()
}

func (session) keepAlive() error { return nil }

func (s session) Ended(cause error) { s.news <- cause.Error() }

func Example() {
	var dog watchdog.Dog
	sess, now := session{news: make(chan string, 1)}, time.Now()
	if _, err := dog.Watch(sess, watchdog.Term{Until: now.Add(time.Minute), RenewAt: now}); err != nil {
		panic(err)
	}
	fmt.Println(<-sess.news)
	dog.Close()
	fmt.Println(<-sess.news)
	// Output:
	// renewed
	// watchdog: closed
}
