package node

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAWaitEndsWithTheGraceOfAMissingReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &acks{fixed: AutoAcks}
		patience := func() int64 { return a.request(&batch{ctx: t.Context()}, time.Second, true).wait.Args()[2].(int64) }
		a.saw(true)
		a.saw(false)
		assert.EqualValues(t, 500, patience())
		time.Sleep(replicaGrace - 100*time.Millisecond)
		assert.EqualValues(t, 100, patience())
		a.saw(true)
		assert.EqualValues(t, 500, patience(), "a replica that is back gets the whole time")
	})
}
