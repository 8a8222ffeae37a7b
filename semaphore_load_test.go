//go:build unix

package quorlock_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/locktest"
	"github.com/quorlock/quorlock/single"
)

const eachWay = time.Millisecond

// distantNode is a node whose commands, replies and messages all take eachWay.
type distantNode struct{ driver.Node }

type distantConn struct{ driver.Conn }

func (n distantNode) Dial(ctx context.Context) (driver.Conn, error) {
	conn, err := n.Node.Dial(ctx)
	return distantConn{conn}, err
}

func (n distantNode) Listen(ctx context.Context, channel string, live func(), message func(string)) error {
	return n.Node.Listen(ctx, channel, live, func(text string) { time.AfterFunc(eachWay, func() { message(text) }) })
}

func (c distantConn) Do(commands []driver.Command, replies []driver.Reply) error {
	time.Sleep(eachWay)
	defer time.Sleep(eachWay)
	return c.Conn.Do(commands, replies)
}

// On a fake clock, so that the figures come from round trips alone and not from the machine.
func TestASaturatedSemaphoreKeepsItsSlotsBusyAndItsWaitsEven(t *testing.T) {
	t.Parallel()
	occupy(t, busyRoom)
	synctest.Test(t, func(t *testing.T) {
		const size, hold, length = 16, 20 * time.Millisecond, time.Second
		cluster := locktest.NewCluster(t, 1)
		from := time.Now().Add(200 * time.Millisecond)
		var mu sync.Mutex
		var waits []time.Duration
		var callers sync.WaitGroup
		for range 8 {
			node, err := goredisdriver.New(cluster.Clients()[0])
			require.NoError(t, err)
			locker, err := single.Open(distantNode{node})
			require.NoError(t, err)
			defer locker.Close()
			for range 16 {
				callers.Go(func() {
					for asked := time.Now(); time.Since(from) < length; asked = time.Now() {
						assert.NoError(t, quorlock.Do(t.Context(), locker.Semaphore("api", size), func(context.Context) error {
							mu.Lock()
							if at := time.Since(from); at >= 0 && at < length {
								waits = append(waits, time.Since(asked))
							}
							mu.Unlock()
							time.Sleep(hold)
							return nil
						}))
					}
				})
			}
		}
		callers.Wait()
		slices.Sort(waits)
		busy := float64(len(waits)) * hold.Seconds() / length.Seconds() / size
		t.Logf("busy %.2f, median wait %v, longest %v", busy, waits[len(waits)/2], waits[len(waits)-1])
		assert.Greater(t, busy, 0.7)
		assert.Less(t, waits[len(waits)-1], 3*waits[len(waits)/2])
	})
}
