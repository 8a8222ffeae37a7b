//go:build unix

package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// bench is one Node on a real server, driven one operation at a time.
type bench struct {
	*testing.T
	*node.Node
	server *rig.Server
	link   *proxy.Proxy
	shared bool
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	server := rig.Start(t)
	link := rig.Link(t, server.Addr())[0]
	n, err := node.New(rig.Clients(t, link.Addr())[0], node.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { n.Close(time.Now().Add(time.Second)) })
	return &bench{T: t, Node: n, server: server, link: link}
}

// onBothSides runs test for writers, and for readers against writers.
func onBothSides(t *testing.T, test func(b *bench)) {
	t.Parallel()
	for name, shared := range map[string]bool{"writer": false, "reader": true} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.shared = shared
			test(b)
		})
	}
}

type answers chan node.Verdict

func (c answers) Answer(_ int, a *node.Answer) { c <- a.Verdict }

// owner is one claimant. Its place in the queue is its ticket.
type owner struct {
	*bench
	value  node.Value
	shared bool
	seat   node.Seat
	grants chan node.Value
}

func (b *bench) owner(ticket int64) *owner {
	return &owner{bench: b, value: node.NewValue(time.Unix(1_800_000_000, ticket*1000), "h"), shared: b.shared, grants: make(chan node.Value, 10)}
}

func (b *bench) writer(ticket int64) *owner {
	o := b.owner(ticket)
	o.shared = false
	return o
}

func (o *owner) Granted(_ int, token node.Value, _ *node.Marker) { o.grants <- token }
func (*owner) Wake()                                             {}

func (o *owner) op(kind node.Kind, attempt uint32, key string) *node.Op {
	keys := o.Keys(key)
	return &node.Op{Seat: &o.seat, Request: &node.Request{
		Kind: kind, Shared: o.shared, Key: keys.Lock, Side: keys.Queue, Value: o.value.Attempt(attempt), Waiter: o,
		TTL: time.Minute, Life: time.Minute, Sent: time.Now(), Timeout: rig.Patience, Sink: make(answers, 1),
	}}
}

func (o *owner) run(op *node.Op) node.Verdict {
	o.Submit(op, false)
	return <-op.Sink.(answers)
}

func (o *owner) do(kind node.Kind, attempt uint32, want node.Verdict) {
	o.Helper()
	require.Equal(o, want, o.run(o.op(kind, attempt, "job")))
}

func (o *owner) holds(attempt uint32) { o.Helper(); o.do(node.Renew, attempt, node.Yes) }

func (b *bench) awaitSubscription() {
	rig.Eventually(b, "the subscription", func() bool { return b.server.Info("pubsub_channels") == "1" })
}

func TestACopyOfTheSameOrAnOlderAttemptChangesNothing(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a, earlier := b.owner(2), b.writer(1)
		a.do(node.Acquire, 2, node.Yes)
		earlier.do(node.Acquire, 1, node.No)
		a.do(node.Acquire, 2, node.Yes)
		a.do(node.Acquire, 1, node.No)
		a.holds(2)
		a.do(node.Renew, 1, node.No)

		// A newer attempt gives the grant up, and queues.
		a.do(node.Acquire, 4, node.No)
		earlier.holds(1)
		a.do(node.Acquire, 3, node.No)
		earlier.do(node.Release, 1, node.Yes)
		a.holds(4)
	})
}

func TestARenewalNeverShortensAKey(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a := b.owner(1)
		a.do(node.Acquire, 1, node.Yes)
		short := a.op(node.Renew, 1, "job")
		short.TTL = time.Second
		require.Equal(b, node.Yes, a.run(short))
		assert.Greater(b, b.server.Admin().PTTL(b.Context(), "job").Val(), 30*time.Second)
	})
}

func TestAReleaseRemovesTheQueueEntry(t *testing.T) {
	onBothSides(t, func(b *bench) {
		b.writer(1).do(node.Acquire, 1, node.Yes)
		for _, kind := range []node.Kind{node.Acquire, node.Repair} {
			a := b.owner(2)
			a.do(kind, 1, node.No)
			assert.Equal(b, "2", b.server.Do("dbsize"))
			assert.Positive(b, b.server.Admin().PTTL(b.Context(), b.Keys("job").Queue).Val())
			a.do(node.Release, 1, node.No)
			assert.Equal(b, "1", b.server.Do("dbsize"))
		}
	})
}

func TestARepairGoesFirstButOverwritesNothing(t *testing.T) {
	onBothSides(t, func(b *bench) {
		partial, waiter, holder := b.writer(1), b.writer(2), b.owner(3)
		partial.do(node.Acquire, 1, node.Yes)
		holder.do(node.Repair, 1, node.No)
		waiter.do(node.Acquire, 1, node.No)
		partial.holds(1)
		partial.do(node.Acquire, 2, node.No)
		holder.holds(1)
	})
}

func TestAStaleEntryDoesNotShortenItsOwnersReadLease(t *testing.T) {
	b := newBench(t)
	b.shared = true
	first, second, reader := b.writer(1), b.writer(2), b.owner(3)
	first.do(node.Acquire, 1, node.Yes)
	second.do(node.Acquire, 1, node.No)
	reader.do(node.Repair, 1, node.No)
	reader.do(node.Acquire, 1, node.No) // delivered late
	first.do(node.Release, 1, node.Yes)
	extend := reader.op(node.Renew, 1, "job")
	extend.TTL = time.Hour
	require.Equal(t, node.Yes, reader.run(extend))

	second.do(node.Release, 1, node.No)
	assert.Greater(t, b.server.Admin().PTTL(t.Context(), "job").Val(), 30*time.Minute)
}

func TestAGrantStandsThoughNobodyHearsOfIt(t *testing.T) {
	onBothSides(t, func(b *bench) {
		b.server.Do("acl", "setuser", "default", "resetchannels")
		holder, a := b.writer(1), b.owner(2)
		holder.do(node.Acquire, 1, node.Yes)
		a.do(node.Acquire, 1, node.No)
		holder.do(node.Release, 1, node.Yes)
		a.holds(1)
	})
}

func TestAnEntryPastItsDeadlineIsDropped(t *testing.T) {
	b := newBench(t)
	holder, gone, next := b.owner(1), b.owner(2), b.owner(3)
	holder.do(node.Acquire, 1, node.Yes)
	brief := gone.op(node.Acquire, 1, "job")
	brief.Life = time.Millisecond
	require.Equal(t, node.No, gone.run(brief))
	next.do(node.Acquire, 1, node.No)
	time.Sleep(1100 * time.Millisecond)
	holder.do(node.Release, 1, node.Yes)
	next.holds(1)
}

func TestOnlyAGrantForAnOwnerThatHasLeftIsReleased(t *testing.T) {
	onBothSides(t, func(b *bench) {
		holder, left, next := b.writer(1), b.owner(2), b.writer(3)
		holder.do(node.Acquire, 1, node.Yes)
		left.do(node.Acquire, 1, node.No)
		next.do(node.Acquire, 1, node.No)
		b.awaitSubscription()
		b.Forget(&left.seat, left.value)

		holder.do(node.Release, 1, node.Yes)
		select {
		case token := <-next.grants:
			assert.Equal(b, next.value.Token(), token)
		case <-time.After(rig.Patience):
			b.Fatal("the stray grant was not passed on")
		}
		time.Sleep(50 * time.Millisecond)
		next.holds(1)
	})
}

func TestAKeptKeyIgnoresItsFormerHolder(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a := b.owner(1)
		a.do(node.Acquire, 1, node.Yes)
		release := a.op(node.Release, 1, "job")
		release.Keep = 30 * time.Second
		require.Equal(b, node.Yes, a.run(release))
		a.do(node.Renew, 1, node.No)
		a.do(node.Release, 1, node.No)
		b.writer(2).do(node.Acquire, 1, node.No)
	})
}

func TestAForcedUnlockSparesAnotherHolder(t *testing.T) {
	b := newBench(t)
	a := b.owner(2)
	a.do(node.Acquire, 1, node.Yes)
	force := a.op(node.Force, 1, "job")
	force.Arg = func(int) string { return string(b.owner(1).value) }
	require.Equal(t, node.Yes, a.run(force))
	a.holds(1)
}

func TestSideKeysShareTheirLocksSlot(t *testing.T) {
	t.Parallel()
	admin := rig.Start(t, "--cluster-enabled", "yes").Admin()
	slot := func(key string) *redis.IntCmd { return admin.ClusterKeySlot(t.Context(), key) }
	for _, prefix := range []string{"", "app:", "{app}:", "a}"} {
		space := node.Keyspace{Prefix: prefix, Cluster: true}
		for _, name := range []string{"job", "{job}", "a}b", "x{}y", "{", "{{a}}", "\xff", "__quorlock__:marker"} {
			keys := space.Keys(name)
			for _, side := range []string{keys.Queue, space.Counter(keys.Lock), space.Spent(keys.Lock, node.NewValue(time.Now(), ""))} {
				assert.Equal(t, slot(keys.Lock).Val(), slot(side).Val(), side)
				assert.True(t, strings.HasPrefix(side, prefix))
			}
		}
	}
}
