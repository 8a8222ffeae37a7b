package held

import "time"

// bounds is the ends of a Lock's MinHold and MaxHold. Most Locks have neither, and then it is nil. It does not change.
type bounds struct{ minHold, maxHold time.Time }

// keep returns the end of MinHold, or zero.
func (b *bounds) keep() time.Time {
	if b == nil {
		return time.Time{}
	}
	return b.minHold
}

// limit returns the end of MaxHold, or zero.
func (b *bounds) limit() time.Time {
	if b == nil {
		return time.Time{}
	}
	return b.maxHold
}

func newBounds(keep, limit time.Time) *bounds {
	if keep.IsZero() && limit.IsZero() {
		return nil
	}
	return &bounds{minHold: keep, maxHold: limit}
}

func (b *bounds) withKeep(keep time.Time) *bounds { return newBounds(keep, b.limit()) }

func (b *bounds) withLimit(limit time.Time) *bounds { return newBounds(b.keep(), limit) }
