package quorum

import "time"

// DefaultDriftFactor is the share by which any two clocks may differ in rate.
const DefaultDriftFactor = 0.01

// fixedDrift covers the millisecond precision of expiry in Redis.
const fixedDrift = 2 * time.Millisecond

// Drift is the part of ttl that is given up to clock drift.
func Drift(ttl time.Duration, factor float64) time.Duration {
	return time.Duration(float64(ttl)*factor) + fixedDrift
}

// ValidUntil is the end of the validity that a vote grants. It counts from when the vote was sent, which is before any
// node can have set the key.
func ValidUntil(sent time.Time, ttl time.Duration, factor float64) time.Time {
	return sent.Add(ttl - Drift(ttl, factor))
}

// TTLFor returns the shortest TTL that gives the validity d, or limit if that is shorter.
func TTLFor(d, limit time.Duration, factor float64) time.Duration {
	return time.Duration(min(float64(d+fixedDrift)/(1-factor)+1, float64(limit)))
}

// RenewEvery is the time between two renewals. Even a long lease renews three times in a quarantine: that is its time
// to reclaim a key that a restart has lost, and to find out that it was revoked.
func (g Guard) RenewEvery(ttl time.Duration) time.Duration {
	if g.IsLong(ttl) {
		return g.Quarantine / 3
	}
	return ttl / 3
}

// AtLeast returns how much time has certainly passed on any clock, when elapsed has passed on this one.
func AtLeast(elapsed time.Duration) time.Duration {
	return time.Duration(float64(elapsed) * (1 - DefaultDriftFactor))
}

// clockSlack is how far a server's clock may step without counting as a jump.
const clockSlack = time.Second

// Jumped reports whether a server's clock was stepped forward, which ends keys early. It has advanced by the given
// time between two readings, and elapsed is the time from the first one's request to the second one's reply.
func Jumped(advanced, elapsed time.Duration) bool { return AtLeast(advanced) > elapsed+clockSlack }
