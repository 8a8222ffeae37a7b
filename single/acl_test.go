//go:build unix

package single_test

import (
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

// The user of docs/deployment.md.
const user, password, prefix = "quorlock", "change-me", "locks:"

func clientAs(s rig.Story, server *rig.Server, password string) redis.UniversalClient {
	return rig.Closing(s, redis.NewClient(&redis.Options{Addr: server.Addr(), Username: user, Password: password}))
}

// login gives the user rights, and returns its client.
func login(s rig.Story, server *rig.Server, rights string) redis.UniversalClient {
	server.Run(fmt.Sprintf("acl setuser %s on >%s %s", user, password, rights))
	return clientAs(s, server, password)
}

func addDocumentedUser(s rig.Story, servers ...*rig.Server) {
	doc, err := os.ReadFile("../docs/deployment.md")
	require.NoError(s, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER .*$`).Find(doc)
	require.NotEmpty(s, line)
	for _, server := range servers {
		server.Run(string(line))
	}
}

func nothingWasDenied(s rig.Story, servers ...*rig.Server) {
	s.Helper()
	for _, server := range servers {
		denials, err := server.Admin().ACLLog(s.Ctx, 100).Result()
		require.NoError(s, err)
		for _, denial := range denials {
			// Only Redis 6.2 names no subcommand. It counts go-redis's greeting as dangerous.
			assert.Equal(s, "client", denial.Object, "denied on %s", server.Addr())
		}
	}
}

func lockerAs(s rig.Story, servers []*rig.Server, password string) *quorlock.Locker {
	var clients []redis.UniversalClient
	for _, server := range servers {
		clients = append(clients, clientAs(s, server, password))
	}
	return lockerOn(s, clients, quorlock.WithPrefix(prefix))
}

func onBothBackends(t *testing.T, story func(s rig.Story, servers []*rig.Server)) {
	t.Parallel()
	for backend, nodes := range map[string]int{"single": 1, "redlock": 3} {
		t.Run(backend, func(t *testing.T) { story(rig.NewStory(t), rig.Real(t, nodes).Servers) })
	}
}

func TestTheDocumentedUserIsDeniedNothing(t *testing.T) {
	onBothBackends(t, func(s rig.Story, servers []*rig.Server) {
		servers[0].Replica()
		addDocumentedUser(s, servers...)
		a, b := lockerAs(s, servers, password), lockerAs(s, servers, password)
		s.UseEverything(a, b, "job")
		s.HandOver(a, b, "job", servers...)
		nothingWasDenied(s, servers...)
	})
}

func TestTheDocumentedUserKeepsRecordsListsLocksAndRecoversANode(t *testing.T) {
	onBothBackends(t, func(s rig.Story, servers []*rig.Server) {
		addDocumentedUser(s, servers...)
		var clients []redis.UniversalClient
		for _, server := range servers {
			server.Run("config set maxmemory 64mb")
			server.Run("config set maxmemory-policy volatile-lru")
			clients = append(clients, clientAs(s, server, password))
		}
		quarantine := single.WithQuarantine
		if len(servers) > 1 {
			quarantine = redlock.WithQuarantine
		}
		locker := lockerOn(s, clients, quorlock.WithPrefix(prefix), quarantine(time.Second))
		lease := s.Lock(locker.Mutex("job"))
		rig.Eventually(s, "the key", func() bool { return has(s, servers[0], prefix+"job") })
		servers[0].Flush()
		rig.Eventually(s, "the key to be back", func() bool { return has(s, servers[0], prefix+"job") })
		if len(servers) > 1 {
			rig.Eventually(s, "the copy", func() bool { return calls(servers[1], "hscan") > 0 })
		}

		var names []string
		for status, err := range locker.List(s.Ctx, "") {
			require.NoError(s, err)
			names = append(names, status.Name)
		}
		assert.Equal(s, []string{"job"}, names)
		s.Unlock(lease)
		nothingWasDenied(s, servers...)
	})
}

func TestTheDocumentedUserIsDeniedNothingOnACluster(t *testing.T) {
	s := startCluster(t, 2, true)
	addDocumentedUser(s.Story, s.Servers()...)
	open := func(readOnly bool) *quorlock.Locker {
		client := s.client(redis.ClusterOptions{Username: user, Password: password, ReadOnly: readOnly})
		return newLocker(s.Story, client, quorlock.WithPrefix(prefix))
	}
	a, b := open(false), open(true)
	s.UseEverything(a, b, "job")
	s.HandOver(a, b, "job", s.Servers()...)

	tag, added := "{"+s.NameOn(0, "tag")+"}", s.AddMaster()
	addDocumentedUser(s.Story, added)
	s.Migrate(s.Slot(tag), s.Masters[0], added)
	s.Unlock(s.Lock(a.Mutex(tag)))
	nothingWasDenied(s.Story, s.Servers()...)
}

func TestAUserWithoutChannelsOrINFOLocksWaitsAndFences(t *testing.T) {
	onBothBackends(t, func(s rig.Story, servers []*rig.Server) {
		addDocumentedUser(s, servers...)
		for _, server := range servers {
			server.Run("acl setuser " + user + " resetchannels -@pubsub -info")
		}
		s.UseEverything(lockerAs(s, servers, password), lockerAs(s, servers, password), "job")
		assert.Zero(s, calls(servers[0], "subscribe"))
	})
}

func TestAWrongPasswordFailsAtOnceAndIsNotShown(t *testing.T) {
	const wrong = "hunter2"
	onBothBackends(t, func(s rig.Story, servers []*rig.Server) {
		addDocumentedUser(s, servers...)
		err := s.FailsAtOnce(lockerAs(s, servers, wrong).Mutex("job"))
		assert.ErrorContains(s, err, "WRONGPASS")
		assert.NotContains(s, err.Error(), wrong)
	})
	t.Run("cluster", func(t *testing.T) {
		rig.NeedGoRedis(t) // the other clients refuse the password when they are made
		s := startCluster(t, 1, false)
		err := s.FailsAtOnce(newLocker(s.Story, s.client(redis.ClusterOptions{Username: user, Password: wrong})).Mutex("job"))
		assert.ErrorContains(s, err, "WRONGPASS")
		assert.NotContains(s, err.Error(), wrong)
	})
}

func TestAForbiddenNameFailsAtOnceAndFailsNobodyElse(t *testing.T) {
	onBothBackends(t, func(s rig.Story, servers []*rig.Server) {
		for _, server := range servers {
			login(s, server, "+@all ~locks:open* ~locks:__quorlock__:*")
		}
		locker := lockerAs(s, servers, password)
		s.Lock(locker.Mutex("open"))
		err := s.FailsAtOnce(locker.Mutex("secret"))
		assert.ErrorContains(s, err, "NOPERM")
		assert.NotContains(s, err.Error(), password)

		// A read lock always goes in the batch's shared script.
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() {
				for range 20 {
					_, err := locker.RWMutex(fmt.Sprint("secret", i)).RLocker().TryLock(s.Ctx)
					assert.ErrorIs(s, err, quorlock.ErrUnavailable)
				}
			})
			callers.Go(func() {
				for range 20 {
					if lease, err := locker.Mutex(fmt.Sprint("open", i)).TryLock(s.Ctx); assert.NoError(s, err) {
						assert.NoError(s, lease.Extend(s.Ctx, 0))
						assert.NoError(s, lease.Unlock(s.Ctx))
					}
				}
			})
		}
		callers.Wait()
	})
}
