// Package asleep makes times as a process sees them after its machine has slept.
package asleep

import (
	"time"
	"unsafe"
)

// layout is that of a time.Time. With a monotonic reading, ext is that reading.
type layout struct {
	wall uint64
	ext  int64
	loc  *time.Location
}

// Before returns the moment just before a sleep of d that has just ended: the wall clock has gone on by d since, and the
// monotonic clock has not.
func Before(d time.Duration) time.Time {
	now := time.Now()
	then := now.Add(-d)
	(*layout)(unsafe.Pointer(&then)).ext += int64(d)
	if now.Sub(then) != 0 || now.Round(0).Sub(then.Round(0)) != d {
		panic("asleep: the layout of time.Time has changed")
	}
	return then
}
