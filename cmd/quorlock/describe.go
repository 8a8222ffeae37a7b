package main

import (
	"fmt"
	"time"

	"github.com/quorlock/quorlock"
)

// holder says who has a lock that is held.
func holder(s quorlock.Status) string {
	switch {
	case s.Readers > 0:
		return count(s.Readers, "reader")
	case s.Holder != "":
		return fmt.Sprintf("%q", s.Holder)
	}
	return "an unnamed holder"
}

func heldBy(s quorlock.Status) string {
	switch {
	case !s.Held:
		return "free"
	case s.Kept:
		return "kept by its minimum hold after " + holder(s) + " finished"
	}
	return "held by " + holder(s)
}

func timeLeft(s quorlock.Status) string {
	switch {
	case !s.Held:
		return "-"
	case s.TTL < 0:
		return "unlimited"
	}
	return rounded(s.TTL)
}

// age says how long ago since was. It is from another host's clock, which may be ahead.
func age(since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return rounded(max(time.Since(since), 0))
}

func rounded(d time.Duration) string {
	if d < time.Minute {
		return d.Truncate(time.Millisecond).String()
	}
	return d.Truncate(time.Second).String()
}

func clockTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
