//go:build unix

package driver_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestLockersOnDifferentDriversExcludeEachOther(t *testing.T) {
	for name, deploy := range map[string]func(rig.Story) []redis.UniversalClient{
		"one server": func(s rig.Story) []redis.UniversalClient { return rig.Real(s, 1).Admins },
		"a quorum":   func(s rig.Story) []redis.UniversalClient { return rig.Real(s, 3).Admins },
		"a cluster":  func(s rig.Story) []redis.UniversalClient { return rig.StartCluster(s, 2, false).Fleet(s).Admins },
		"Sentinel": func(s rig.Story) []redis.UniversalClient {
			master := rig.Start(s)
			master.Replica()
			options := &redis.FailoverOptions{MasterName: rig.MasterName, SentinelAddrs: []string{rig.Sentinel(s, master).Addr()}}
			return []redis.UniversalClient{rig.FailoverClient(s, options)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := rig.NewStory(t)
			clients := deploy(s)
			var lockers []*quorlock.Locker
			for _, driver := range rig.Drivers {
				nodes := rig.Nodes(s, driver, clients)
				require.Equal(s, driver == "go-redis", strings.Contains(fmt.Sprintf("%T", nodes[0]), "goredisdriver"))
				lockers = append(lockers, rig.Open(s, nodes, quorlock.WithNodeTimeout(rig.Patience/4)))
			}

			for _, holder := range lockers {
				lease := s.Lock(holder.Mutex("job"))
				for _, rival := range lockers {
					s.Refused(rival.Mutex("job"))
					s.Refused(rival.RWMutex("job").RLocker())
				}
				s.Unlock(lease)
			}

			var section rig.Section
			var callers sync.WaitGroup
			for _, locker := range lockers {
				callers.Go(func() {
					for range 30 {
						assert.NoError(s, quorlock.Do(s.Ctx, locker.Mutex("job"), func(context.Context) error {
							section.Pass(s)
							return nil
						}))
					}
				})
			}
			callers.Wait()
		})
	}
}
