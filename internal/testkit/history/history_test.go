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
	for name, c := range map[string]struct {
		leases []Lease
		want   error
	}{
		"writers back to back":          {[]Lease{write(0, 2, 1), write(2, 3, 0), write(3, 4, 2)}, nil},
		"readers together":              {[]Lease{read(0, 5), read(1, 2), write(5, 6, 0)}, nil},
		"different names":               {[]Lease{write(0, 5, 2), {Name: "other", From: 1, To: 2, Fence: 1}}, nil},
		"a lease that came too late":    {[]Lease{write(0, 5, 0), write(3, 3, 0)}, nil},
		"two writers":                   {[]Lease{write(0, 3, 0), write(2, 4, 0)}, ErrOverlap},
		"two writers from one moment":   {[]Lease{write(1, 3, 0), write(1, 2, 0)}, ErrOverlap},
		"a reader during a write":       {[]Lease{write(0, 3, 0), read(2, 4)}, ErrOverlap},
		"a writer during an older read": {[]Lease{read(0, 9), read(1, 2), write(3, 4, 0)}, ErrOverlap},
		"a repeated fence":              {[]Lease{write(0, 1, 7), write(1, 2, 7)}, ErrFence},
		"a fall after a gap":            {[]Lease{write(0, 1, 7), write(1, 2, 0), write(2, 3, 6)}, ErrFence},
	} {
		var log Log
		for _, l := range slices.Backward(c.leases) {
			log.Add(l)
		}
		assert.ErrorIs(t, log.Check(), c.want, name)
	}
}
