//go:build unix

package rig_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestAStepOfTheClockExpiresKeys(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.StartWithClock(s)
	server.Do("set", "key", 1, "ex", 600)
	server.SetClock(time.Hour)
	assert.WithinDuration(s, time.Now().Add(time.Hour), server.Admin().Time(s.Ctx).Val(), time.Minute)
	assert.Equal(s, "0", server.Do("exists", "key"))
}
