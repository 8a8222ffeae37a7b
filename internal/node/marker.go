package node

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// Marker is a quorum node's record of how long it has kept its data.
type Marker struct {
	ID      string
	Run     string        // the server's run_id, or "" where INFO is not allowed
	Age     time.Duration // by the node's clock, when it answered
	Founded bool
}

// SameServer reports whether two markers come from one server.
func (m *Marker) SameServer(other *Marker) bool {
	return m.ID == other.ID || m.Run != "" && m.Run == other.Run
}

var errMarker = errors.New("the restart marker is unreadable: delete the key " + reserved + "marker")

// parseMarker reads "<now> 1 <id> <born> <founded> <run_id>".
func parseMarker(report string) (*Marker, error) {
	var field [6]string
	for i := range field {
		field[i], report, _ = strings.Cut(report, " ")
	}
	now, errNow := strconv.ParseInt(field[0], 10, 64)
	born, errBorn := strconv.ParseInt(field[3], 10, 64)
	if errNow != nil || errBorn != nil || field[1] != "1" {
		return nil, errMarker
	}
	// Both times are rounded down, so the true age may be almost a millisecond less than their difference.
	age := time.Duration(now-born-1) * time.Millisecond
	return &Marker{ID: field[2], Run: field[5], Age: max(age, 0), Founded: field[4] == "1"}, nil
}

// readMarker parses a script's report of the marker, and shows it to OnMarker.
func (n *Node) readMarker(report string) (*Marker, error) {
	if report[0] == '-' {
		return nil, scriptError(report[1:])
	}
	marker, err := parseMarker(report)
	if err == nil {
		n.cfg.OnMarker(n.cfg.Index, marker)
	}
	return marker, err
}
