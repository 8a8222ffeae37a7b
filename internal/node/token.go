package node

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"
)

// Value is what a lock key holds: "q1.<ticket>.<id>.<attempt>:<holder>". The fields have fixed widths, which
// lua/key.lua relies on.
type Value string

const (
	valueTag = "q1."
	keptTag  = "k1." // a released value that MinHold keeps in place
	idLen    = 16

	ticketEnd = len(valueTag) + 14
	ownerLen  = ticketEnd + 1 + idLen
	// TokenLen is the length of a value without its holder.
	TokenLen = ownerLen + 1 + 8
)

// NewValue returns the first attempt of a new, unguessable owner whose place in queues is ticket.
func NewValue(ticket time.Time, holder string) Value {
	var micros [8]byte
	binary.BigEndian.PutUint64(micros[:], uint64(ticket.UnixMicro()))
	b := append(make([]byte, 0, 128), valueTag...)
	b = append(hex.AppendEncode(b, micros[1:]), '.')
	b = append(appendID(b), ".00000001:"...)
	return Value(append(b, holder...))
}

func appendID(b []byte) []byte {
	var random [idLen * 3 / 4]byte
	rand.Read(random[:])
	return base64.RawURLEncoding.AppendEncode(b, random[:])
}

// Attempt returns the same owner's value for its nth attempt.
func (v Value) Attempt(n uint32) Value {
	return v[:ownerLen+1] + Value(hex.EncodeToString(binary.BigEndian.AppendUint32(nil, n))) + v[TokenLen:]
}

// Ours reports whether v has the form that this library writes. The other methods need that.
func (v Value) Ours() bool {
	return len(v) >= TokenLen && (strings.HasPrefix(string(v), valueTag) || strings.HasPrefix(string(v), keptTag))
}

// Token returns v without its holder.
func (v Value) Token() Value { return v[:TokenLen] }

// Holder returns the text that Inspect shows.
func (v Value) Holder() string { return strings.TrimPrefix(string(v[TokenLen:]), ":") }

// Before reports whether v comes before w in a queue.
func (v Value) Before(w Value) bool { return v.owner() < w.owner() }

func (v Value) owner() Value { return v[:ownerLen] }
