//go:build unix

package scenarios_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/single"
)

// withoutHashes is the user that the first release documented. It has no hash commands and no SCAN.
const withoutHashes = "~locks:* resetchannels &locks:* -@all +@connection -@dangerous +eval +evalsha +get +mget +set +del " +
	"+exists +type +pexpire +pttl +zadd +zrem +zrange +zrangebyscore +zscore +zcount +time +info +wait +publish +subscribe " +
	"+pubsub|numsub +cluster|shards +cluster|slots +asking +readonly"

var prefixed = quorlock.WithPrefix("locks:")

const namesAHashCommand = `(?i)\bh(set|get|del|randfield|scan)\b`

func TestAUserWithoutHashCommandsLocksShortKeysWhereNothingIsEvicted(t *testing.T) {
	onBothBackends(t, func(s scene) {
		open := func() *quorlock.Locker {
			return s.lockerOn(s.login(withoutHashes), s.lasting(2*time.Minute, prefixed, quorlock.WithNodeTimeout(short))...)
		}
		a, b := open(), open()
		s.UseEverything(a, b, "job")
		s.HandOver(a, b, "job", s.Servers...)
	})
}

func TestAUserWithoutHashCommandsLocksAgainAfterARestart(t *testing.T) {
	onBothBackends(t, func(s scene) {
		a := s.lockerOn(s.login(withoutHashes), s.lasting(time.Second, prefixed)...)
		s.Unlock(s.Lock(a.Mutex("job")))
		s.awaitCopies("locks:"+markerKey, len(s.Servers))
		s.everywhere("flushall")
		s.Lock(a.Mutex("job"))
	})
}

func TestAUserWithoutHashCommandsIsToldWhichOneARecordNeeds(t *testing.T) {
	t.Parallel()
	t.Run("on a server that evicts", func(t *testing.T) {
		onBothBackends(t, func(s scene) {
			err := s.FailsAtOnce(s.lockerOn(s.login(withoutHashes), prefixed).Mutex("job"))
			assert.Regexp(s, namesAHashCommand, err.Error())
			s.awaitCopies("locks:job", 0)
		}, cache("volatile-lru")...)
	})
	t.Run("for a long key on a quorum", func(t *testing.T) {
		s := newScene(t, 3)
		err := s.FailsAtOnce(s.lockerOn(s.login(withoutHashes), prefixed).Mutex("job", forADay))
		assert.Regexp(s, namesAHashCommand, err.Error())
		s.awaitCopies("locks:job", 0)
	})
}

func TestAUserWhoCannotCheckReplicasIsToldWhatToSet(t *testing.T) {
	forEach(t, map[string]string{"without WAIT": "-wait", "without INFO and WAIT": "-info -wait"}, func(t *testing.T, rights string) {
		s := newScene(t, 1)
		s.Servers[0].Replica().Freeze()
		clients := s.login("~* &* +@all " + rights)
		assert.ErrorContains(s, s.FailsAtOnce(s.lockerOn(clients).Mutex("job")), "WithReplicaAcks")
		assert.True(s, s.grants(s.lockerOn(clients, single.WithReplicaAcks(0))))
	})
}
