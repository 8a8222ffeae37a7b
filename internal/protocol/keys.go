package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

// reserved follows the prefix in every key and channel that is not a lock. Names that start with it are moved aside.
const reserved = "__quorlock__:"

const movedAside = reserved + "name:"

// longName is the length above which a queue's key has a digest of the name, so that a release does not send it twice.
const longName = 256

// Keyspace names the keys and channels of one Locker.
type Keyspace struct {
	Prefix string
	// Slotted puts the keys that a script uses beside a lock into that lock's cluster slot.
	Slotted bool
}

// Lock returns the key of the lock called name.
func (s Keyspace) Lock(name string) string {
	if strings.HasPrefix(name, reserved) {
		name = movedAside + name
	}
	return s.Prefix + name
}

// Name is the inverse of Lock. It returns false for a key that is no lock's.
func (s Keyspace) Name(key string) (string, bool) {
	rest, ok := strings.CutPrefix(key, s.Prefix)
	name := strings.TrimPrefix(rest, movedAside)
	return name, ok && name != "" && s.Lock(name) == key
}

// Pattern returns a pattern for SCAN that matches the keys of all names that start with stem, and maybe a few more.
func (s Keyspace) Pattern(stem string) string { return globEscaper.Replace(s.Lock(stem)) + "*" }

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// Queue returns the key of lock's waiters.
func (s Keyspace) Queue(lock string) string {
	name := strings.TrimPrefix(lock, s.Prefix)
	if len(name) > longName {
		return s.beside(lock, "queue#", digest(name))
	}
	return s.beside(lock, "queue:", name)
}

// Bell returns the key under which a waiter for any one of several locks can be woken.
func (s Keyspace) Bell(name string) string { return s.Prefix + reserved + "bell:" + digest(name) }

// Counter returns the key of the fence counter that serves lock.
func (s Keyspace) Counter(lock string) string { return s.beside(lock, "fence", "") }

// Records returns the key of the records that have lock's.
func (s Keyspace) Records(lock string) string { return s.beside(lock, "records", "") }

// Spent returns the key that records that token was resumed.
func (s Keyspace) Spent(lock string, token Value) string {
	return s.beside(lock, "spent:", string(token.Owner()))
}

// Marker returns the key of a server's marker.
func (s Keyspace) Marker() string { return s.Prefix + reserved + "marker" }

// MarkerIn returns the key of the marker of a cluster's master that has slot.
func (s Keyspace) MarkerIn(slot int) string { return s.inSlot(slot, "marker", "") }

// NewChannel returns a channel on which one Locker hears one node's grants.
func (s Keyspace) NewChannel() string { return s.Prefix + reserved + "wake:2." + newID() }

// probeKey is one of the keys that show how a proxy spreads keys.
func (s Keyspace) probeKey(n int) string { return s.Prefix + reserved + "probe:" + strconv.Itoa(n) }

// beside returns a key that a script can use together with lock.
func (s Keyspace) beside(lock, kind, rest string) string {
	if s.Slotted {
		return s.inSlot(Slot(lock), kind, rest)
	}
	return s.Prefix + reserved + kind + rest
}

func (s Keyspace) inSlot(slot int, kind, rest string) string {
	return s.Prefix + reserved + "{" + slotTags()[slot] + "}" + kind + rest
}

// CanBeSlotted reports whether keys can be put into a lock's slot, which a stray brace in the prefix prevents.
func (s Keyspace) CanBeSlotted() bool {
	_, tagged := hashTag(s.Prefix)
	return tagged || !strings.Contains(s.Prefix, "{")
}

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}
