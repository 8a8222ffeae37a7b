package node

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"sync"
)

// reserved follows the prefix in every key and channel that is not a lock. Names that start with it are moved aside.
const reserved = "__quorlock__:"

// longName is the length above which a queue's key has a digest of the name, so that a release does not send it twice.
const longName = 256

// Keyspace names the keys and channels of one Locker.
type Keyspace struct {
	Prefix  string
	Cluster bool
}

// Keys are the keys of one name.
type Keys struct{ Lock, Queue string }

// Keys returns the keys of name.
func (s Keyspace) Keys(name string) Keys {
	if strings.HasPrefix(name, reserved) {
		name = reserved + "name:" + name
	}
	return s.keysOf(s.Prefix + name)
}

func (s Keyspace) keysOf(lock string) Keys {
	kind, name := "queue:", strings.TrimPrefix(lock, s.Prefix)
	if len(name) > longName {
		sum := sha256.Sum256([]byte(name))
		kind, name = "queue#", hex.EncodeToString(sum[:])
	}
	return Keys{Lock: lock, Queue: s.beside(lock, kind, name)}
}

// Counter returns the key of the fence counter that serves lock.
func (s Keyspace) Counter(lock string) string { return s.beside(lock, "fence", "") }

// Spent returns the key that records that token was resumed.
func (s Keyspace) Spent(lock string, token Value) string {
	return s.beside(lock, "spent:", string(token.owner()))
}

func (s Keyspace) marker() string { return s.Prefix + reserved + "marker" }

func (s Keyspace) newChannel() string { return string(appendID([]byte(s.Prefix + reserved + "wake:"))) }

// beside returns a key that a script can use together with lock: on a cluster, one in the same slot.
func (s Keyspace) beside(lock, kind, rest string) string {
	if !s.Cluster {
		return s.Prefix + reserved + kind + rest
	}
	return s.Prefix + reserved + "{" + slotTags()[slot(lock)] + "}" + kind + rest
}

// colocates reports whether beside works, which a stray brace in the prefix prevents.
func (s Keyspace) colocates() bool {
	_, tagged := hashTag(s.Prefix)
	return !s.Cluster || tagged || !strings.Contains(s.Prefix, "{")
}

const slots = 16384

// slotTags returns, for each slot, the first base-36 number that hashes to it.
var slotTags = sync.OnceValue(func() *[slots]string {
	var tags [slots]string
	for n, missing := int64(0), slots; missing > 0; n++ {
		tag := strconv.FormatInt(n, 36)
		if s := slot(tag); tags[s] == "" {
			tags[s] = tag
			missing--
		}
	}
	return &tags
})

func hashTag(key string) (string, bool) {
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	return tag, closed && tag != ""
}

// slot is the cluster's key hash, CRC-16/XMODEM, which go-redis does not export.
func slot(key string) int {
	if tag, ok := hashTag(key); ok {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % slots)
}
