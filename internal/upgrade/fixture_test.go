//go:build unix

package upgrade_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

var update = flag.Bool("update", false, "write the fixtures again from the old version")

const (
	markerKey = "__quorlock__:marker"
	queueKey  = "__quorlock__:queue:queued"
)

// fixture is all that the old version left on its servers and with its callers, at one moment.
type fixture struct {
	Taken  time.Time
	Fence  int64             // the last one drawn
	Tokens map[string]string // from Detach, by name
	Nodes  []storedNode
}

type storedNode struct {
	RunID string
	Keys  map[string]storedKey
}

// storedKey is a string or a sorted set.
type storedKey struct {
	String  string             `json:",omitempty"`
	Members map[string]float64 `json:",omitempty"`
	PTTL    int64              `json:",omitempty"`
}

func (s scene) fixtureFile() string {
	return fmt.Sprintf("testdata/format1-on-%d.json", len(s.Servers))
}

func TestWriteFixtures(t *testing.T) {
	if !*update {
		t.Skip("it runs with -update")
	}
	onBothBackends(t, func(s scene) {
		old := s.start(oldVersion)
		take := func(name, terms string) {
			old.do("try " + name + " ttl=1h" + terms)
			s.awaitCopies(name, len(s.Servers))
		}
		take("held", "")
		f := fixture{Fence: old.fence("held"), Tokens: map[string]string{}}
		take("read", " read")
		s.start(oldVersion).do("try read read ttl=1h")
		take("kept", " minhold=24h")
		old.do("unlock kept")
		for _, name := range []string{"detached", "spent", "queued"} {
			take(name, "")
			f.Tokens[name] = old.do("detach " + name)
		}
		old.do("resume spent " + f.Tokens["spent"])
		for i, side := range []string{"", " read"} {
			s.start(oldVersion).begin("lock queued" + side + asleep)
			s.awaitListeners("queued", i+1)
		}

		f.Taken = time.Now().UTC()
		for _, server := range s.Servers {
			f.Nodes = append(f.Nodes, s.dump(server))
		}
		text, err := json.MarshalIndent(f, "", "\t")
		require.NoError(s, err)
		require.NoError(s, os.WriteFile(s.fixtureFile(), append(text, '\n'), 0o600))
	})
}

func (s scene) dump(server *rig.Server) storedNode {
	admin := server.Admin()
	node := storedNode{RunID: server.Info("run_id"), Keys: map[string]storedKey{}}
	for _, key := range admin.Keys(s.Ctx, "*").Val() {
		stored := storedKey{PTTL: admin.PTTL(s.Ctx, key).Val().Milliseconds()}
		if server.Do("type", key) == "string" {
			stored.String = server.Do("get", key)
		} else {
			members, err := admin.ZRangeWithScores(s.Ctx, key, 0, -1).Result()
			require.NoError(s, err)
			stored.Members = map[string]float64{}
			for _, member := range members {
				stored.Members[member.Member.(string)] = member.Score
			}
		}
		node.Keys[key] = stored
	}
	return node
}

// restored is servers that hold a fixture, with their clocks at the time when it was taken.
type restored struct {
	scene
	stored fixture
	locker *quorlock.Locker
}

func onFixtures(t *testing.T, story func(restored)) {
	t.Parallel()
	for backend, nodes := range backends {
		t.Run(backend, func(t *testing.T) {
			s := restored{scene: scene{Story: rig.NewStory(t)}}
			var servers []*rig.Server
			for range nodes {
				servers = append(servers, rig.StartWithClock(t))
			}
			s.Fleet = rig.FleetOf(t, servers...)
			text, err := os.ReadFile(s.fixtureFile())
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(text, &s.stored))
			for i, server := range servers {
				s.load(server, s.stored.Nodes[i])
			}
			s.locker = rig.NewLocker(t, rig.Clients(t, s.Addrs()...), quorlock.WithNodeTimeout(3*time.Second))
			story(s)
		})
	}
}

// load changes only the run id in the marker, as another one would mean a restart.
func (s restored) load(server *rig.Server, node storedNode) {
	server.SetClock(time.Until(s.stored.Taken))
	for key, stored := range node.Keys {
		if stored.Members == nil {
			server.Do("set", key, strings.ReplaceAll(stored.String, node.RunID, server.Info("run_id")))
		}
		for member, score := range stored.Members {
			server.Do("zadd", key, score, member)
		}
		if stored.PTTL > 0 {
			server.Do("pexpire", key, stored.PTTL)
		}
	}
}

func (s restored) status(name string) quorlock.Status {
	status, err := s.locker.Inspect(s.Ctx, name)
	require.NoError(s, err)
	return status
}

func TestStoredLocksAreStillHeld(t *testing.T) {
	onFixtures(t, func(s restored) {
		for name, ttl := range map[string]time.Duration{"held": time.Hour, "read": time.Hour, "kept": 24 * time.Hour} {
			s.Refused(s.locker.Mutex(name))
			assert.True(s, s.status(name).Held, name)
			assert.InDelta(s, ttl, s.status(name).TTL, float64(time.Minute), name)
		}
		assert.Equal(s, "peer", s.status("held").Holder)
		assert.Equal(s, 2, s.status("read").Readers)
		s.Unlock(s.Lock(s.locker.RWMutex("read").RLocker()))
		s.Refused(s.locker.Mutex("read"))
	})
}

func TestStoredMarkersCauseNoPause(t *testing.T) {
	onFixtures(t, func(s restored) {
		s.Down(len(s.Servers) / 2)
		_, err := s.locker.Mutex("new", quorlock.WithMinHold(24*time.Hour)).TryLock(s.Ctx)
		assert.NoError(s, err)
	})
}

func TestFencesGoOnFromTheStoredCounter(t *testing.T) {
	onFixtures(t, func(s restored) {
		for _, server := range s.Servers {
			server.SetClock(time.Until(s.stored.Taken) - time.Hour) // or the clock alone would give a higher fence
		}
		last := s.stored.Fence
		for _, withLock := range []bool{true, false} {
			lease := s.Lock(s.locker.Mutex("new", quorlock.WithFence(withLock)))
			fence := s.Fence(lease)
			assert.Greater(s, fence, last)
			last = fence
			s.Unlock(lease)
		}
	})
}

func TestAStoredTokenResumesUnlessItWasSpent(t *testing.T) {
	onFixtures(t, func(s restored) {
		lease, err := s.locker.Resume(s.Ctx, "detached", s.stored.Tokens["detached"])
		require.NoError(s, err)
		assert.Greater(s, time.Until(lease.Until()), 50*time.Minute)
		s.Unlock(lease)
		s.awaitCopies("detached", 0)

		_, err = s.locker.Resume(s.Ctx, "spent", s.stored.Tokens["spent"])
		assert.ErrorIs(s, err, quorlock.ErrLost)
		s.Refused(s.locker.Mutex("spent"))
	})
}

func TestAStoredQueueIsServedAsItsWaitersExpect(t *testing.T) {
	onFixtures(t, func(s restored) {
		// The test listens in the waiters' place.
		entry := regexp.MustCompile(`^(\S+) ([wr]) \d+ \d+ 1 \d+ (\S+)peer$`)
		var writerToken string
		var writer []*redis.PubSub
		for i, admin := range s.Admins {
			for member := range s.stored.Nodes[i].Keys[queueKey].Members {
				fields := entry.FindStringSubmatch(member)
				subscription := admin.Subscribe(s.Ctx, fields[3])
				s.Cleanup(func() { _ = subscription.Close() })
				_, err := subscription.Receive(s.Ctx)
				require.NoError(s, err)
				if fields[2] == "w" {
					writerToken, writer = fields[1], append(writer, subscription)
				}
			}
		}
		assert.Equal(s, 2, s.status("queued").Waiters)

		lease, err := s.locker.Resume(s.Ctx, "queued", s.stored.Tokens["queued"])
		require.NoError(s, err)
		s.Unlock(lease)
		for i, server := range s.Servers {
			message, err := writer[i].ReceiveTimeout(s.Ctx, rig.Patience)
			require.NoError(s, err)
			assert.Regexp(s, "^"+regexp.QuoteMeta(writerToken)+".*\nqueued$", message.(*redis.Message).Payload)
			assert.Equal(s, writerToken+":peer", server.Do("get", "queued"))
			assert.Greater(s, server.Admin().PTTL(s.Ctx, "queued").Val(), 50*time.Minute)
		}
		assert.Equal(s, 1, s.status("queued").Waiters)
	})
}
