package protocol

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// Value is what a lock key holds: "q1.<ticket>.<id>.<attempt>:<holder>". The fields have fixed widths, which
// lua/key.lua relies on.
//
// The ticket is when the caller began to wait, and its place in queues. Ticket and id are the owner, who stays the same
// through all attempts. With the attempt, which counts milliseconds since the ticket, they are the token.
//
// Where a node says who has a key, a Value may also be "#<owner>" for readers, or a digest for another library's lock.
type Value string

const (
	heldTag    = "q1."
	keptTag    = "k1." // unlocked, and kept by MinHold
	revokedTag = "r1." // nobody's, until the holders that it replaced have stopped
	idLen      = 16

	ticketEnd = len(heldTag) + 14
	ownerLen  = ticketEnd + 1 + idLen
	// TokenLen is the length of a value without its holder.
	TokenLen = ownerLen + 1 + 8
)

// Placeholder is the reader that stands in for readers who were evicted, or copied from another node.
const Placeholder Value = "q1.00000000000000.0000000000000000.00000001:"

// NewValue returns an attempt of a new, unguessable owner.
func NewValue(ticket time.Time, attempt uint32, holder string) Value {
	var numbers [12]byte
	binary.BigEndian.PutUint64(numbers[:], uint64(ticket.UnixMicro()))
	binary.BigEndian.PutUint32(numbers[8:], attempt)
	b := append(make([]byte, 0, 128), heldTag...)
	b = append(hex.AppendEncode(b, numbers[1:8]), '.')
	b = append(appendID(b), '.')
	b = append(hex.AppendEncode(b, numbers[8:]), ':')
	return Value(append(b, holder...))
}

// NewRevoked returns a revoked value that names nobody.
func NewRevoked() Value { return NewValue(time.Unix(0, 0), 0, "").Revoked() }

func appendID(b []byte) []byte {
	var random [idLen * 3 / 4]byte
	rand.Read(random[:])
	return base64.RawURLEncoding.AppendEncode(b, random[:])
}

func newID() string { return string(appendID(nil)) }

// Ours reports whether v is a writer's value or token that this library wrote: held, kept or revoked.
func (v Value) Ours() bool {
	return len(v) >= TokenLen && (v.hasTag(heldTag) || v.hasTag(keptTag) || v.hasTag(revokedTag))
}

// IsReaders reports whether v names a set of readers.
func (v Value) IsReaders() bool { return v.hasTag("#") }

// IsKept reports whether v's holder has unlocked, so that only MinHold keeps the key.
func (v Value) IsKept() bool { return v.hasTag(keptTag) || v.hasTag("#"+keptTag) }

// IsRevoked reports whether v is a revoked value.
func (v Value) IsRevoked() bool { return v.hasTag(revokedTag) }

func (v Value) hasTag(tag string) bool { return strings.HasPrefix(string(v), tag) }

// ID returns a name for the acquisition that v stands for, which does not give its token away.
func (v Value) ID() string {
	if v.Ours() {
		v = v[len(heldTag):ownerLen]
	}
	sum := sha256.Sum256([]byte(v))
	return hex.EncodeToString(sum[:8])
}

// The methods below need a value that is Ours.

// WithAttempt returns the same owner's value for another attempt.
func (v Value) WithAttempt(n uint32) Value {
	return v[:ownerLen+1] + Value(hex.EncodeToString(binary.BigEndian.AppendUint32(nil, n))) + v[TokenLen:]
}

// Revoked returns the revoked value that names v's owner.
func (v Value) Revoked() Value { return revokedTag + v[len(revokedTag):] }

// Owner returns the part of v that all its attempts share.
func (v Value) Owner() Value { return v[:ownerLen] }

// Token returns v without its holder.
func (v Value) Token() Value { return v[:TokenLen] }

// Holder returns the text that Inspect shows.
func (v Value) Holder() string { return strings.TrimPrefix(string(v[TokenLen:]), ":") }

// Before reports whether v comes before w in a queue.
func (v Value) Before(w Value) bool { return v.Owner() < w.Owner() }

// Ticket returns when v's owner began to wait, by its own clock. It is zero for a value that names nobody.
func (v Value) Ticket() time.Time {
	micros, _ := strconv.ParseInt(string(v[len(heldTag):ticketEnd]), 16, 64)
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// Sent returns when v's attempt was made, by its owner's clock. Attempts count from 1.
func (v Value) Sent() time.Time {
	attempt, _ := strconv.ParseInt(string(v[ownerLen+1:TokenLen]), 16, 64)
	return v.Ticket().Add(time.Duration(max(attempt-1, 0)) * time.Millisecond)
}
