package history

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCheckFindsExactlyTheViolations(t *testing.T) {
	write := func(from, to time.Duration, fence int64) Lease { return Lease{From: from, To: to, Fence: fence} }
	read := func(from, to time.Duration) Lease { return Lease{From: from, To: to, Shared: true} }
	slot := func(name string, from, to time.Duration) Lease {
		return Lease{Name: name, From: from, To: to, Semaphore: Semaphore{"s", 2}}
	}
	keptWrite, keptRead := Lease{To: 1, Kept: 5}, Lease{To: 1, Kept: 5, Shared: true}
	for name, c := range map[string]struct {
		leases []Lease
		want   error
	}{
		"writers back to back":           {[]Lease{write(0, 2, 1), write(2, 3, 0), write(3, 4, 2)}, nil},
		"readers together":               {[]Lease{read(0, 5), read(1, 2), write(5, 6, 0)}, nil},
		"different names":                {[]Lease{write(0, 5, 2), {Name: "other", From: 1, To: 2, Fence: 1}}, nil},
		"a lease that came too late":     {[]Lease{write(0, 5, 0), write(3, 3, 0)}, nil},
		"two writers":                    {[]Lease{write(0, 3, 0), write(2, 4, 0)}, ErrOverlap},
		"two writers from one moment":    {[]Lease{write(1, 3, 0), write(1, 2, 0)}, ErrOverlap},
		"a reader during a write":        {[]Lease{write(0, 3, 0), read(2, 4)}, ErrOverlap},
		"a writer during an older read":  {[]Lease{read(0, 9), read(1, 2), write(3, 4, 0)}, ErrOverlap},
		"a repeated fence":               {[]Lease{write(0, 1, 7), write(1, 2, 7)}, ErrFence},
		"a fall after a gap":             {[]Lease{write(0, 1, 7), write(1, 2, 0), write(2, 3, 6)}, ErrFence},
		"a writer after MinHold":         {[]Lease{keptWrite, write(5, 6, 0)}, nil},
		"a reader in a reader's MinHold": {[]Lease{keptRead, read(2, 3)}, nil},
		"a resumed lease in its MinHold": {[]Lease{keptWrite, {From: 2, To: 3, Resumed: true}}, nil},
		"a writer after a resumed lease": {[]Lease{keptWrite, {From: 2, To: 3, Resumed: true}, write(4, 6, 0)}, ErrMinHold},
		"a reader in a writer's MinHold": {[]Lease{keptWrite, read(4, 6)}, ErrMinHold},
		"a writer in a reader's MinHold": {[]Lease{keptRead, read(1, 2), write(4, 6, 0)}, ErrMinHold},
		"a full semaphore":               {[]Lease{slot("0", 0, 9), slot("1", 1, 2), slot("1", 2, 3)}, nil},
		"one slot twice":                 {[]Lease{slot("0", 0, 9), slot("0", 1, 2)}, ErrOverlap},
		"a slot too many":                {[]Lease{slot("0", 0, 9), slot("1", 1, 3), slot("2", 2, 4)}, ErrCrowded},
	} {
		var log Log
		for _, l := range slices.Backward(c.leases) {
			log.Add(l)
		}
		assert.ErrorIs(t, log.Check(), c.want, name)
	}
}
