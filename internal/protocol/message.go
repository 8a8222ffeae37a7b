package protocol

import (
	"strconv"
	"strings"
)

// Message is what a server publishes to a waiter: "<token><proof>\n<key>".
type Message struct {
	Token Value
	Ring  bool   // it grants nothing: the proof is "!", and Key is the text that the bell was rung with
	Key   string // the lock that Token was granted
	Proof *Proof // nil if there is none, so that the grant is no vote
}

// Proof is the state of the server that made a grant.
type Proof struct {
	Now         Millis
	Run, Parent string
	Marker      string
}

// ParseMessage returns false for a text that is no Message.
func ParseMessage(text string) (Message, bool) {
	head, key, _ := strings.Cut(text, "\n")
	if !Value(head).Ours() {
		return Message{}, false
	}
	m := Message{Token: Value(head).Token(), Ring: head[TokenLen:] == "!", Key: key}
	proof, ok := strings.CutPrefix(head[TokenLen:], "=")
	if fields := strings.SplitN(proof, ",", 4); ok && len(fields) == 4 {
		now, _ := strconv.ParseInt(fields[0], 10, 64)
		m.Proof = &Proof{Now: Millis(now), Run: fields[1], Parent: parent(fields[2]), Marker: fields[3]}
	}
	return m, true
}
