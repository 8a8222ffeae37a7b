package held

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/config"
	"github.com/quorlock/quorlock/internal/vote"
)

// granted returns an open lease on so many names, as if a vote on no nodes had won at the given time.
func granted(t *testing.T, names int, sent time.Time) *Lease {
	spec := &Spec{Config: config.Defaults()}
	spec.Config.TTL = time.Hour
	for i := range names {
		spec.Names = append(spec.Names, strconv.Itoa(i))
	}
	keeper := NewKeeper(1, spec.Config.Capacity, nil)
	t.Cleanup(keeper.Close)
	l := keeper.NewLease(spec, Caller{})
	for i, name := range spec.Names {
		_, err := l.Ref(i).Hold(name, Grant{Claim: new(vote.Claim), Sent: sent, TTL: time.Hour})
		require.NoError(t, err)
	}
	require.True(t, l.Open())
	return l
}

func TestErrOfASetReadsNoLockWhileItIsValid(t *testing.T) {
	l := granted(t, 10_000, time.Now())
	ctx := l.Context(t.Context())
	refs := l.refs
	l.refs = make([]Ref, len(refs)) // reading one of these would panic
	assert.NoError(t, ctx.Err())
	l.refs = refs
}
