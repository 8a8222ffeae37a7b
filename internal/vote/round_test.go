package vote

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/internal/node"
)

// stalled runs test on a fake clock, with an Inspect round whose nodes each answer when their function is called.
func stalled(t *testing.T, nodes int, test func(t *testing.T, r *Round, answer []func())) {
	synctest.Test(t, func(t *testing.T) {
		p := &Panel{Rules: Trusting{}}
		var answer []func()
		for range nodes {
			ctx, cancel := context.WithCancel(t.Context())
			p.Nodes = append(p.Nodes, node.Over(silent{ctx.Done()}, node.Config{}))
			answer = append(answer, func() { cancel(); synctest.Wait() })
		}
		test(t, p.Inspect("job", time.Second), answer)
		for i, n := range p.Nodes {
			answer[i]()
			n.Close(time.Now())
		}
	})
}

func TestARoundIsRecycledOnlyAfterItsLastNode(t *testing.T) {
	stalled(t, 3, func(t *testing.T, r *Round, answer []func()) {
		answer[0]()
		answer[1]()
		assert.Equal(t, Unavailable, r.Wait())
		r.Recycle()
		assert.Equal(t, "job", r.Key)
		answer[2]()
		assert.Empty(t, r.Key)
	})
}

func TestARoundIsRecycledOnlyAfterItsMaker(t *testing.T) {
	stalled(t, 1, func(t *testing.T, r *Round, answer []func()) {
		answer[0]()
		assert.Equal(t, Unavailable, r.Result())
		r.Recycle()
		assert.Empty(t, r.Key)
	})
}

func TestARoundThatTimedOutInFlightIsNotRecycled(t *testing.T) {
	stalled(t, 1, func(t *testing.T, r *Round, _ []func()) {
		assert.Equal(t, Unavailable, r.Wait())
		synctest.Wait()
		r.Recycle()
		assert.Equal(t, "job", r.Key)
	})
}
