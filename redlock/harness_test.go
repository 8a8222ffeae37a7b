//go:build unix

package redlock_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

const markerKey = "__quorlock__:marker"

var longTTL = quorlock.WithTTL(time.Minute)

func TestMain(m *testing.M) {
	rig.Widen()
	m.Run()
}

// founded returns n real servers that have been used once.
func founded(t *testing.T, n int) *rig.Fleet {
	fleet := rig.Real(t, n)
	require.NoError(t, lock(t, fleet.Process().Mutex("first")).Unlock(t.Context()))
	return fleet
}

// reaching returns a process that can reach only the given nodes.
func reaching(fleet *rig.Fleet, nodes []int, opts ...quorlock.Option) *rig.Process {
	p := fleet.Process(opts...)
	p.Links.Set(proxy.Refusing)
	for _, i := range nodes {
		p.Links[i].Set(proxy.Open)
	}
	return p
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

func lock(t *testing.T, m quorlock.Mutex) *quorlock.Lease {
	t.Helper()
	lease, err := m.Lock(patient(t))
	require.NoError(t, err)
	return lease
}

func try(t *testing.T, m quorlock.Mutex) error {
	_, err := m.TryLock(t.Context())
	return err
}

func awaitCopies(t *testing.T, fleet *rig.Fleet, n int) {
	t.Helper()
	rig.Eventually(t, strconv.Itoa(n)+" copies of the key", func() bool { return fleet.Copies("job") == n })
}
