package protocol

import (
	"strconv"
	"strings"
	"sync"
)

// Slots is the number of a cluster's slots.
const Slots = 16384

// slotTags returns, for each slot, the first base-36 number that hashes to it.
var slotTags = sync.OnceValue(func() *[Slots]string {
	var tags [Slots]string
	for n, missing := int64(0), Slots; missing > 0; n++ {
		tag := strconv.FormatInt(n, 36)
		if s := Slot(tag); tags[s] == "" {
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

// Slot is the cluster's key hash, CRC-16/XMODEM.
func Slot(key string) int {
	if tag, ok := hashTag(key); ok {
		key = tag
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % Slots)
}
