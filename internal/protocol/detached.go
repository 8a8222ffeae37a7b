package protocol

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
)

// Detached is what a token from Detach carries. Its text is "<token>.<ttl>.<keep>.<limit>.<sum>": the TTL in
// nanoseconds, the ends of MinHold and MaxHold in Unix milliseconds or 0, and a CRC-32 of the key and all that.
type Detached struct {
	Token       Value
	TTL         time.Duration
	Keep, Limit time.Time
}

// Encode returns the token for the lock key.
func (d Detached) Encode(key string) string {
	unix := func(t time.Time) int64 { return max(t.UnixMilli(), 0) }
	body := fmt.Sprintf("%s.%d.%d.%d", d.Token, d.TTL, unix(d.Keep), unix(d.Limit))
	return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(key+body)))
}

// ParseDetached reads a token for the lock key.
func ParseDetached(text, key string) (Detached, error) {
	text = strings.TrimSpace(text)
	var d Detached
	if v := Value(text); v.Ours() {
		d.Token = v.Token()
		if fields := strings.Split(text[TokenLen:], "."); len(fields) == 5 {
			d.TTL, d.Keep, d.Limit = time.Duration(number(fields[1])), moment(fields[2]), moment(fields[3])
		}
	}
	// Anything that did not parse comes out differently.
	if d.Token == "" || d.Encode(key) != text {
		return Detached{}, errors.New("the token is damaged, or belongs to another name or prefix")
	}
	return d, nil
}

func number(field string) int64 {
	n, _ := strconv.ParseInt(field, 10, 64)
	return n
}

func moment(field string) time.Time {
	if ms := number(field); ms > 0 {
		// By way of now, so that it has a monotonic reading like every other deadline.
		now := time.Now()
		return now.Add(time.UnixMilli(ms).Sub(now))
	}
	return time.Time{}
}
