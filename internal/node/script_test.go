//go:build unix

package node_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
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
	client, err := goredisdriver.New(rig.Clients(t, link.Addr())[0])
	require.NoError(t, err)
	n, err := node.New(client, link.Addr(), node.Config{Guard: quorum.Guard{Quarantine: time.Minute, Single: true}})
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

type answers chan quorum.Verdict

func (c answers) Answer(_ int, a node.Answer) { c <- a.Verdict }

// owner is one claimant. Its place in the queue is its ticket.
type owner struct {
	*bench
	value  protocol.Value
	shared bool
	trace  node.Trace
	grants chan protocol.Value
	woken  atomic.Bool
}

func (b *bench) owner(ticket int64) *owner {
	return &owner{bench: b, value: protocol.NewValue(time.Unix(1_800_000_000, ticket*1000), 1, "h"), shared: b.shared, grants: make(chan protocol.Value, 10)}
}

func (b *bench) writer(ticket int64) *owner {
	o := b.owner(ticket)
	o.shared = false
	return o
}

func (o *owner) Granted(_ int, token protocol.Value, _ *quorum.NodeState) { o.grants <- token }
func (*owner) Waiting() bool                                              { return true }
func (o *owner) Wake(string)                                              { o.woken.Store(true) }

func (o *owner) op(kind node.Kind, attempt uint32, key string) *node.Op {
	return &node.Op{Trace: &o.trace, Request: &node.Request{
		Kind: kind, Shared: o.shared, Key: key, Value: o.value.WithAttempt(attempt), Waiter: o,
		TTL: time.Minute, Life: time.Minute, Sent: time.Now(), Timeouts: node.Timeouts{Usual: rig.Patience}, Sink: make(answers, 1),
	}}
}

func (o *owner) run(op *node.Op) quorum.Verdict {
	o.Submit(op, nil)
	return <-op.Sink.(answers)
}

func (o *owner) do(kind node.Kind, attempt uint32, want quorum.Verdict) {
	o.Helper()
	require.Equal(o, want, o.run(o.op(kind, attempt, "job")))
}

func (o *owner) holds(attempt uint32) { o.Helper(); o.do(node.Renew, attempt, quorum.Yes) }

func (b *bench) awaitSubscription() {
	rig.Eventually(b, "the subscription", func() bool { return b.server.Info("pubsub_channels") == "1" })
}

func TestACopyOfTheSameOrAnOlderAttemptChangesNothing(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a, earlier := b.owner(2), b.writer(1)
		a.do(node.Acquire, 2, quorum.Yes)
		earlier.do(node.Acquire, 1, quorum.No)
		a.do(node.Acquire, 2, quorum.Yes)
		a.do(node.Acquire, 1, quorum.No)
		a.holds(2)
		a.do(node.Renew, 1, quorum.No)

		// A newer attempt gives the grant up, and queues.
		a.do(node.Acquire, 4, quorum.No)
		earlier.holds(1)
		a.do(node.Acquire, 3, quorum.No)
		earlier.do(node.Release, 1, quorum.Yes)
		a.holds(4)
	})
}

func TestARenewalNeverShortensAKey(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a := b.owner(1)
		a.do(node.Acquire, 1, quorum.Yes)
		short := a.op(node.Renew, 1, "job")
		short.TTL = time.Second
		require.Equal(b, quorum.Yes, a.run(short))
		assert.Greater(b, b.server.Admin().PTTL(b.Context(), "job").Val(), 30*time.Second)
	})
}

func TestAReleaseRemovesTheQueueEntry(t *testing.T) {
	onBothSides(t, func(b *bench) {
		b.writer(1).do(node.Acquire, 1, quorum.Yes)
		for _, kind := range []node.Kind{node.Acquire, node.Repair} {
			a := b.owner(2)
			a.do(kind, 1, quorum.No)
			assert.Equal(b, "3", b.server.Do("dbsize"), "the marker, the lock and the queue")
			assert.Positive(b, b.server.Admin().PTTL(b.Context(), protocol.Keyspace{}.Queue("job")).Val())
			a.do(node.Release, 1, quorum.No)
			assert.Equal(b, "2", b.server.Do("dbsize"))
		}
	})
}

func TestARepairGoesFirstButOverwritesNothing(t *testing.T) {
	onBothSides(t, func(b *bench) {
		partial, waiter, holder := b.writer(1), b.writer(2), b.owner(3)
		partial.do(node.Acquire, 1, quorum.Yes)
		holder.do(node.Repair, 1, quorum.No)
		waiter.do(node.Acquire, 1, quorum.No)
		partial.holds(1)
		partial.do(node.Acquire, 2, quorum.No)
		holder.holds(1)
	})
}

func TestAStaleEntryDoesNotShortenItsOwnersReadLease(t *testing.T) {
	b := newBench(t)
	b.shared = true
	first, second, reader := b.writer(1), b.writer(2), b.owner(3)
	first.do(node.Acquire, 1, quorum.Yes)
	second.do(node.Acquire, 1, quorum.No)
	reader.do(node.Repair, 1, quorum.No)
	reader.do(node.Acquire, 1, quorum.No) // delivered late
	first.do(node.Release, 1, quorum.Yes)
	extend := reader.op(node.Renew, 1, "job")
	extend.TTL = time.Hour
	require.Equal(t, quorum.Yes, reader.run(extend))

	second.do(node.Release, 1, quorum.No)
	assert.Greater(t, b.server.Admin().PTTL(t.Context(), "job").Val(), 30*time.Minute)
}

func TestAGrantStandsThoughNobodyHearsOfIt(t *testing.T) {
	onBothSides(t, func(b *bench) {
		b.server.Do("acl", "setuser", "default", "resetchannels")
		holder, a := b.writer(1), b.owner(2)
		holder.do(node.Acquire, 1, quorum.Yes)
		a.do(node.Acquire, 1, quorum.No)
		holder.do(node.Release, 1, quorum.Yes)
		a.holds(1)
	})
}

func TestAnEntryPastItsDeadlineIsDropped(t *testing.T) {
	b := newBench(t)
	holder, gone, next := b.owner(1), b.owner(2), b.owner(3)
	holder.do(node.Acquire, 1, quorum.Yes)
	brief := gone.op(node.Acquire, 1, "job")
	brief.Life = time.Millisecond
	require.Equal(t, quorum.No, gone.run(brief))
	next.do(node.Acquire, 1, quorum.No)
	time.Sleep(1100 * time.Millisecond)
	holder.do(node.Release, 1, quorum.Yes)
	next.holds(1)
}

func TestOnlyAGrantForAnOwnerThatHasLeftIsReleased(t *testing.T) {
	onBothSides(t, func(b *bench) {
		holder, left, next := b.writer(1), b.owner(2), b.writer(3)
		holder.do(node.Acquire, 1, quorum.Yes)
		left.do(node.Acquire, 1, quorum.No)
		next.do(node.Acquire, 1, quorum.No)
		b.awaitSubscription()
		b.Forget(&left.trace, left.value, 0)

		holder.do(node.Release, 1, quorum.Yes)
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

func TestAGrantFromAServerThatHasChangedOnlyWakesItsWaiter(t *testing.T) {
	b := newBench(t)
	holder, waiter := b.writer(1), b.writer(2)
	holder.do(node.Acquire, 1, quorum.Yes)
	waiter.do(node.Acquire, 1, quorum.No)
	b.awaitSubscription()
	rig.Eventually(t, "the wake-up of a new subscription", waiter.woken.Load)
	waiter.woken.Store(false)
	changed := b.marker()
	changed.ID = "later"
	b.server.Do("set", "__quorlock__:marker", changed.String())

	holder.do(node.Release, 1, quorum.Yes)
	rig.Eventually(t, "the message", func() bool { return waiter.woken.Load() || len(waiter.grants) > 0 })
	assert.Empty(t, waiter.grants)
}

func TestAKeptKeyIgnoresItsFormerHolder(t *testing.T) {
	onBothSides(t, func(b *bench) {
		a := b.owner(1)
		a.do(node.Acquire, 1, quorum.Yes)
		release := a.op(node.Release, 1, "job")
		release.Keep = 30 * time.Second
		require.Equal(b, quorum.Yes, a.run(release))
		late := &owner{bench: b, value: a.value, shared: a.shared} // copies that were on their way
		late.trace.AssumeWritten()
		late.do(node.Renew, 1, quorum.No)
		late.do(node.Release, 1, quorum.No)
		b.writer(2).do(node.Acquire, 1, quorum.No)
	})
}

func TestAForcedUnlockSparesAnotherHolder(t *testing.T) {
	b := newBench(t)
	a := b.owner(2)
	a.do(node.Acquire, 1, quorum.Yes)
	force := a.op(node.Force, 1, "job")
	force.Arg = string(b.owner(1).value)
	require.Equal(t, quorum.No, a.run(force))
	a.holds(1)
}

func TestSideKeysShareTheirLocksSlot(t *testing.T) {
	t.Parallel()
	admin := rig.Start(t, "--cluster-enabled", "yes").Admin()
	slot := func(key string) *redis.IntCmd { return admin.ClusterKeySlot(t.Context(), key) }
	for _, prefix := range []string{"", "app:", "{app}:", "a}"} {
		space := protocol.Keyspace{Prefix: prefix, Slotted: true}
		for _, name := range []string{"job", "{job}", "a}b", "x{}y", "{", "{{a}}", "\xff", "__quorlock__:marker"} {
			lock := space.Lock(name)
			for _, side := range []string{space.Queue(lock), space.Counter(lock), space.Records(lock), space.Spent(lock, protocol.Placeholder)} {
				assert.Equal(t, slot(lock).Val(), slot(side).Val(), side)
				assert.True(t, strings.HasPrefix(side, prefix))
			}
		}
	}
}

func TestALateGrantDoesNotFreeAKeyThatMinHoldKeeps(t *testing.T) {
	b := newBench(t)
	holder, waiter, stray := b.owner(1), b.owner(2), b.owner(3)
	holder.do(node.Acquire, 1, quorum.Yes)
	waiter.do(node.Acquire, 1, quorum.No)
	b.awaitSubscription()
	holder.do(node.Release, 1, quorum.Yes)
	token := <-waiter.grants
	b.Forget(&waiter.trace, waiter.value, time.Hour)

	// The release of a real stray shows that the message before it has been handled.
	channel := b.server.Admin().PubSubChannels(t.Context(), "*").Val()[0]
	b.server.Do("set", "other", string(stray.value))
	b.server.Do("publish", channel, string(token)+"\njob")
	b.server.Do("publish", channel, string(stray.value.Token())+"\nother")
	rig.Eventually(b, "the stray's release", func() bool { return b.server.Do("exists", "other") == "0" })
	b.owner(4).do(node.Inspect, 1, quorum.Yes)
}
