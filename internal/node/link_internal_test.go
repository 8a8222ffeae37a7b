package node

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
)

// gatedServer says yes to each batch of SETs once it may, and reports their sizes.
type gatedServer struct {
	closedServer
	sizes chan int
	pass  chan struct{}
}

func (s gatedServer) Exec(_ context.Context, _ time.Duration, cmds []redis.Cmder) {
	s.sizes <- len(cmds)
	<-s.pass
}

// behind runs test on a fake clock, with a batch of the given size in flight to a near server.
func behind(t *testing.T, size int, test func(t *testing.T, submit func(int), sizes <-chan int)) {
	synctest.Test(t, func(t *testing.T) {
		server := gatedServer{sizes: make(chan int, 10), pass: make(chan struct{})}
		n := Over(server, Config{})
		defer n.Close(time.Now().Add(time.Minute))
		defer close(server.pass)
		n.link.near = true
		var keys uint64
		submit := func(count int) {
			n.link.mu.Lock()
			for range count {
				keys++
				n.link.queue.push(&Op{Seat: &Seat{}, hash: keys, Request: &Request{
					Kind: Acquire, Plain: true, Key: strconv.FormatUint(keys, 10), Sent: time.Now(), Timeout: time.Minute,
				}})
			}
			n.link.kick()
			n.link.mu.Unlock()
			synctest.Wait()
		}
		submit(size)
		assert.Equal(t, size, <-server.sizes)
		test(t, submit, server.sizes)
	})
}

func TestFewCallersDoNotWaitForEachOther(t *testing.T) {
	behind(t, busyBatch-1, func(t *testing.T, submit func(int), sizes <-chan int) {
		submit(1)
		assert.Len(t, sizes, 1)
	})
}

func TestASecondBatchLeavesOnceItIsAsLargeAsTheFirst(t *testing.T) {
	behind(t, 20, func(t *testing.T, submit func(int), sizes <-chan int) {
		submit(19)
		submit(1)
		assert.Equal(t, 20, <-sizes)
	})
}

func TestADeadConnectionHoldsASmallBatchBackOnlyBriefly(t *testing.T) {
	behind(t, 20, func(t *testing.T, submit func(int), sizes <-chan int) {
		began := time.Now()
		submit(1)
		assert.Equal(t, 1, <-sizes)
		assert.LessOrEqual(t, time.Since(began), stallAfter)
	})
}
