package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/quorlock/quorlock/driver"
)

// This file reads the stored format by itself, so that a mistake in the library's reading cannot blind the audit.

const (
	reserved   = "__quorlock__:"
	markerKey  = reserved + "marker"
	recordsKey = reserved + "records"
	ownerLen   = len("q1.") + 14 + len(".") + 16
	// placeholder is the owner that stands in for readers who were evicted or copied.
	placeholder = "1.00000000000000.0000000000000000"
)

var lastingKeys = []string{markerKey, recordsKey, reserved + "fence"}

type marker struct{ founded, copied bool }

// parseMarker reads "1 <id> <born> <founded> <run_id> <lost> <copied> ...". One from another run counts as none.
func parseMarker(s *server) marker {
	fields := strings.Split(s.items[markerKey].text, " ")
	if len(fields) < 7 || fields[4] != s.runID && s.world.info != infoForbidden {
		return marker{}
	}
	return marker{founded: fields[3] == "1" && fields[5] == "0", copied: fields[6] == "2"}
}

// countsReplicas reports whether the marker on s, from whichever run, has replicas and has seen none go.
func countsReplicas(s *server) bool {
	fields := strings.Split(s.items[markerKey].text, " ")
	return len(fields) > 10 && fields[9] != "0" && fields[10] == "0"
}

// owner returns the part of a lock's value that all attempts of one caller share, or "" for any other text. It is the
// same while MinHold keeps the value.
func owner(value string) string {
	if len(value) < ownerLen || !strings.HasPrefix(value, "q1.") && !strings.HasPrefix(value, "k1.") {
		return ""
	}
	return value[1:ownerLen]
}

// learnOwners notes which values are p's: those that it is the first to send.
func (w *world) learnOwners(p *process, pipeline []driver.Command) {
	for _, command := range pipeline {
		for _, word := range command {
			if o := owner(word); o != "" && o != placeholder && w.owners[o] == nil {
				w.owners[o] = p
			}
		}
	}
}

// keeps reports whether items keeps the rivals of h from key, and will until the node's clock shows end.
func (w *world) keeps(items map[string]item, key string, h *hold, end time.Time) bool {
	last := end.UnixMilli()
	it, exists := items[key]
	if record, recorded := items[recordsKey].fields[key]; !exists && recorded && w.evicts {
		expires, value, _ := strings.Cut(record, " ")
		it = item{text: value, expires: integer(expires)}
	}
	its := func(value string) bool {
		return w.owners[owner(value)] == h.process || h.Shared && owner(value) == placeholder
	}
	revoked := strings.HasPrefix(it.text, "r1.")
	switch {
	case revoked && w.keys == renewedKeys:
		return true // a long lease learns of ForceUnlock at its next renewal, which the history checks
	case it.expires < last:
		return false
	case revoked, its(it.text):
		return true
	}
	return slices.ContainsFunc(it.members, func(m member) bool { return its(m.name) && m.score > float64(last) })
}
