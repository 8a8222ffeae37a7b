package watchdog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/asleep"
	"github.com/quorlock/quorlock/watchdog"
)

// firstCall receives nil for a renewal, and the cause of an end.
type firstCall chan error

func (c firstCall) Renew(*watchdog.Watch) { c <- nil }
func (c firstCall) Ended(cause error)     { c <- cause }

func TestAValidityThatTheMachineHasSleptThroughIsNotRenewed(t *testing.T) {
	var dog watchdog.Dog
	defer dog.Close()
	until := asleep.Before(2 * time.Hour).Add(time.Hour)

	w, err := dog.Watch(make(firstCall, 1), watchdog.Term{Until: until})
	require.NoError(t, err)
	assert.False(t, w.Renewed(watchdog.Term{Until: time.Now().Add(time.Hour)}))

	target := make(firstCall, 1)
	_, err = dog.Watch(target, watchdog.Term{Until: until, RenewAt: time.Now()})
	require.NoError(t, err)
	assert.Equal(t, watchdog.ErrExpired, <-target)
}
