package held

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
)

// Detached is what a token from Detach carries. Its text is "<token>.<ttl>.<keep>.<limit>.<sum>": the TTL in
// nanoseconds, the ends of MinHold and MaxHold in Unix milliseconds or 0, and a CRC-32 of the key and all that.
type Detached struct {
	Token       node.Value
	TTL         time.Duration
	Keep, Limit time.Time
}

func (d Detached) encode(key string) string {
	unix := func(t time.Time) int64 { return max(t.UnixMilli(), 0) }
	body := fmt.Sprintf("%s.%d.%d.%d", d.Token, d.TTL, unix(d.Keep), unix(d.Limit))
	return fmt.Sprintf("%s.%08x", body, crc32.ChecksumIEEE([]byte(key+body)))
}

// ParseToken reads a token for the lock key. Its error is ErrInvalid.
func ParseToken(text, key string) (Detached, error) {
	text = strings.TrimSpace(text)
	var d Detached
	if v := node.Value(text); v.Ours() {
		d.Token = v.Token()
		if fields := strings.Split(text[node.TokenLen:], "."); len(fields) == 5 {
			d.TTL, d.Keep, d.Limit = time.Duration(number(fields[1])), moment(fields[2]), moment(fields[3])
		}
	}
	// Anything that did not parse comes out differently.
	if d.Token == "" || d.encode(key) != text {
		return Detached{}, errs.Invalidf("the token is damaged, or belongs to another name or prefix")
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
