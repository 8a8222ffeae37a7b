//go:build unix

package quorlock_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// What version 1 of the format left in Redis, written out by hand. Every release must go on reading it.
func TestFormatVersion1IsRead(t *testing.T) {
	t.Parallel()
	const (
		holder = "q1.066529f8a3c000.AAAAAAAAAAAAAAAA.00000002"
		waiter = "q1.066529f8a3c001.BBBBBBBBBBBBBBBB.00000001"
		reader = "q1.066529f8a3c002.CCCCCCCCCCCCCCCC"
		kept   = "k1.066529f8a3c003.DDDDDDDDDDDDDDDD.00000001"
		spent  = "q1.066529f8a3c004.EEEEEEEEEEEEEEEE"
		fence  = 4_000_000_000_000_000
	)
	token := func(key, token string) string {
		body := token + ".5000000000.0.0"
		return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(key+body)))
	}
	fleet := rig.Real(t, 3)
	e, later := newEnv(t, fleet), time.Now().Add(time.Minute).UnixMilli()
	for i, s := range fleet.Servers {
		s.Do("set", "p:__quorlock__:marker", fmt.Sprintf("1 id%d %d 1 %s", i, time.Now().UnixMilli(), s.Info("run_id")))
		s.Do("set", "p:__quorlock__:fence", fence)
		s.Do("set", "p:job", holder+":host:1", "px", 60_000)
		s.Do("zadd", "p:__quorlock__:queue:job", 0x066529f8a3c001, fmt.Sprintf("%s w 60000 %d 0 4 wakehost:2", waiter, later))
		s.Do("zadd", "p:doc", later, reader, -1, "#"+reader)
		s.Do("set", "p:cron", kept+":host:3", "px", 60_000)
		s.Do("set", "p:moved", spent+".00000001:host:4", "px", 60_000)
		s.Do("set", "p:__quorlock__:spent:"+spent, holder, "px", 60_000)
	}
	fleet.Down(1) // so that only founded markers let a renewal win
	p := fleet.Process(quorlock.WithPrefix("p:"))
	inspect := func(name string) quorlock.Status {
		status, err := p.Inspect(e.ctx, name)
		require.NoError(t, err)
		return quorlock.Status{Held: status.Held, Holder: status.Holder, Readers: status.Readers, Waiters: status.Waiters}
	}

	assert.Equal(t, quorlock.Status{Held: true, Holder: "host:1", Waiters: 1}, inspect("job"))
	assert.Equal(t, quorlock.Status{Held: true, Readers: 1}, inspect("doc"))
	assert.Equal(t, quorlock.Status{Held: true, Holder: "host:3"}, inspect("cron"))
	e.try(p.RWMutex("doc").RLocker())
	_, err := p.Resume(e.ctx, "moved", token("p:moved", spent+".00000001"))
	e.isOnly(err, quorlock.ErrLost)

	lease, err := p.Resume(e.ctx, "job", token("p:job", holder))
	require.NoError(t, err)
	assert.EqualValues(t, fence+1, e.fence(lease))
	e.unlock(lease)
	assert.Equal(t, quorlock.Status{Held: true, Holder: "host:2"}, inspect("job"))
	assert.ErrorIs(t, fleet.Admins[0].Get(e.ctx, "p:__quorlock__:queue:job").Err(), redis.Nil)
}

func TestLocksWorkWhereOnlyFIPSAlgorithmsAreAllowed(t *testing.T) {
	t.Parallel()
	const serverVariable = "QUORLOCK_TEST_FIPS_SERVER"
	addr := os.Getenv(serverVariable)
	if addr == "" {
		self := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), "GODEBUG=fips140=only", serverVariable+"="+rig.Start(t).Addr())
		output, err := self.CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS")
		return
	}
	locker := rig.NewLocker(t, rig.Clients(t, addr), quorlock.WithFence(true))
	for _, m := range []quorlock.Mutex{locker.Mutex("job"), locker.AnyMutex([]string{"job"})} {
		require.NoError(t, quorlock.Do(t.Context(), m, func(ctx context.Context) error {
			_, err := locker.Inspect(ctx, "job")
			return err
		}))
	}
}
