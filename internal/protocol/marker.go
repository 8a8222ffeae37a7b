package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quorlock/quorlock/driver"
)

// Millis is a time by a server's clock, in Unix milliseconds.
type Millis int64

// Loss is why a server may lack keys that it once had.
type Loss uint8

// The losses, which are bits: one can follow the other within its quarantine.
const (
	NoLoss    Loss = 0 // none is known
	Restart   Loss = 1 // a restart or a flush
	Promotion Loss = 2 // it was a replica
)

// Copy is how far a quorum node has been given the other nodes' long keys.
type Copy uint8

// The stages of a copy.
const (
	NotCopied    Copy = iota
	PartlyCopied      // too few of the others could be read
	Copied
)

// Marker is a server's record of how long it has kept its data.
//
// Format 1 has the fields up to Run, and compares its last 40 bytes with the server's run id. So the later fields come
// after Run, which is repeated at the end.
type Marker struct {
	ID      string // "" for a new marker, whose id and birth the server fills in
	Born    Millis
	Founded bool   // it was written at a quorum's first use, when there was nothing to lose
	Run     string // the server's run_id, or "" if it is hidden

	Loss    Loss
	Copy    Copy
	Started Millis // when the server, or a master before it, restarted, if that dates the loss; otherwise 0
	Parent  string // the server's master_replid2, which a promotion changes

	Replicas int    // how many the master has, or had until Fell
	Fell     Millis // when some were first seen to be gone, or 0
	Acked    bool   // all replicas have this marker

	Format1 bool // it was read without the later fields
}

// ErrMarker is the error for a marker that cannot be read.
var ErrMarker = errors.New("the restart marker is unreadable: delete the key <prefix>" + reserved + "marker")

// ParseMarker reads a stored marker.
func ParseMarker(text string) (Marker, error) {
	fields := strings.Split(text, " ")
	if fields[0] != "1" || len(fields) != 5 && len(fields) < 13 {
		return Marker{}, ErrMarker
	}
	var unreadable error
	number := func(i int) int64 {
		n, err := strconv.ParseInt(fields[i], 10, 64)
		if err != nil {
			unreadable = ErrMarker
		}
		return n
	}
	m := Marker{ID: fields[1], Born: Millis(number(2)), Founded: number(3) == 1, Run: fields[4], Format1: len(fields) == 5}
	if !m.Format1 {
		m.Loss = Loss(number(5))
		m.Copy = Copy(number(6))
		m.Started = Millis(number(7))
		m.Parent = fields[8]
		m.Replicas = int(number(9))
		m.Fell = Millis(number(10))
		m.Acked = number(11) == 1
	}
	return m, unreadable
}

// String returns the marker as it is stored.
func (m Marker) String() string {
	if m.Format1 {
		return fmt.Sprintf("1 %s %d %s %s", m.ID, m.Born, flag(m.Founded), m.Run)
	}
	return fmt.Sprintf("1 %s %d %s", m.ID, m.Born, m.afterBirth())
}

func (m Marker) afterBirth() string {
	return fmt.Sprintf("%s %s %d %d %d %s %d %d %s %s",
		flag(m.Founded), m.Run, m.Loss, m.Copy, m.Started, m.Parent, m.Replicas, m.Fell, flag(m.Acked), m.Run)
}

// SameServer reports whether two markers come from one server.
func (m *Marker) SameServer(other *Marker) bool {
	return m.ID == other.ID || m.Run != "" && m.Run == other.Run
}

// MarkerKey is where one server's marker is.
type MarkerKey struct {
	// Key is "" on a cluster's master that has no slot to keep one in.
	Key string
	// Via is a key that a sharding proxy sends to that server, or "" if Key gets there by itself.
	Via string
}

func (k MarkerKey) keys() []string {
	switch {
	case k.Key == "":
		return nil
	case k.Via == "":
		return []string{k.Key}
	}
	return []string{k.Via, k.Key}
}

// Replace returns the command that stores next if the marker is still the text old, or "" for none. It replies 1 or 0.
func (k MarkerKey) Replace(old string, next Marker) driver.Command {
	if next.ID == "" {
		return markScript.eval(k.keys(), old, next.afterBirth(), newID())
	}
	return markScript.eval(k.keys(), old, next.String())
}

// WrittenInThisRun returns a command that changes nothing, and fails with NOSCRIPT if nobody has written a marker since
// the server started. A flush leaves the scripts.
func (k MarkerKey) WrittenInThisRun() driver.Command {
	command := markScript.eval(k.keys(), "no marker has this text")
	command[0], command[1] = "evalsha", markScript.hash
	return command
}

func flag(on bool) string {
	if on {
		return "1"
	}
	return "0"
}
