package acquire

import (
	"container/list"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/quorum"
)

func admitted(places []*list.Element) (count int) {
	for _, place := range places {
		select {
		case <-place.Value.(*arrival).admitted:
			count++
		default:
		}
	}
	return count
}

func TestOnlyALastingOutageOpensTheThrottleAndOnlyForTryLock(t *testing.T) {
	th := throttle{size: 2}
	require.Nil(t, th.enter(2, true))
	var locks, tries []*list.Element
	for range 10 {
		locks = append(locks, th.enter(1, true))
	}
	for range 10 {
		tries = append(tries, th.enter(1, false))
	}

	th.leave(2, quorum.Unavailable)
	assert.Equal(t, 2, admitted(locks[:2]), "in order of arrival")
	assert.Zero(t, admitted(locks[2:])+admitted(tries))

	th.leave(1, quorum.Unavailable)
	assert.Equal(t, 10, admitted(tries))
	assert.Zero(t, admitted(locks[2:]))
	assert.Nil(t, th.enter(1, false))

	th.leave(1, quorum.Refused)
	assert.NotNil(t, th.enter(1, false))
}
