package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/quorlock/quorlock"
)

// jsonState is left out after an error, so that a script cannot take "unknown" for "free".
type jsonState struct {
	Held    bool      `json:"held"`
	Holder  string    `json:"holder"`
	TTL     int64     `json:"ttl_ms"`
	Readers int       `json:"readers"`
	Waiters int       `json:"waiters"`
	Kept    bool      `json:"kept"`
	ID      string    `json:"id,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

type jsonWaiter struct {
	Holder  string    `json:"holder"`
	Since   time.Time `json:"since,omitzero"`
	Shared  bool      `json:"shared"`
	Callers int       `json:"callers"`
}

// jsonStatus is what status prints, for the majority and for each node.
type jsonStatus struct {
	Name string `json:"name,omitempty"`
	Node string `json:"node,omitempty"`
	*jsonState
	Error string       `json:"error,omitempty"`
	Queue []jsonWaiter `json:"queue,omitempty"`
	Nodes []jsonStatus `json:"nodes,omitempty"`
}

// jsonListed is one line of list.
type jsonListed struct {
	Name string `json:"name"`
	*jsonState
	ListedAt time.Time `json:"listed_at"`
}

func toJSONState(s quorlock.Status) *jsonState {
	return &jsonState{
		Held: s.Held, Holder: s.Holder, TTL: s.TTL.Milliseconds(), Readers: s.Readers, Waiters: s.Waiters,
		Kept: s.Kept, ID: s.ID, Since: s.Since.UTC(),
	}
}

func toJSONStatus(s quorlock.Status, err error) jsonStatus {
	if err != nil {
		return jsonStatus{Error: plain(err)}
	}
	return jsonStatus{jsonState: toJSONState(s)}
}

// printJSON writes value on one line.
func printJSON[T jsonStatus | jsonListed](out io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, escapeJSON(string(encoded)))
	return err
}

// escapeJSON is escape for encoded JSON, which lets through characters that terminals act on, such as the C1 controls.
func escapeJSON(s string) string {
	var out strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
