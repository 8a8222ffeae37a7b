package protocol

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/quorlock/quorlock/driver"
)

// ErrReply is the error for a reply that is not of the expected form.
var ErrReply = errors.New("unexpected reply")

// ErrProbeLost is the error for a probe that has shown nothing.
var ErrProbeLost = errors.New("it lost a key that had just been set: it may be out of memory")

// InfoSections are the sections of INFO that Info is read from. Redis 6.2 takes one a call.
var InfoSections = []string{"server", "replication", "memory", "stats"}

// Peek is one reading of a server.
type Peek struct {
	Now    Millis
	Marker string // as it is stored, or "" if there is none
	Info   Info
	// InfoRefusal is why the script could not read INFO, or "".
	InfoRefusal string
}

// Peek returns the command that reads the server's clock and marker, and with info its Info.
func (k MarkerKey) Peek(info bool) driver.Command {
	if info {
		return peekScript.eval(k.keys(), InfoSections...)
	}
	return peekScript.eval(k.keys())
}

// DecodePeek reads the reply to a Peek command.
func DecodePeek(reply driver.Reply) (Peek, error) {
	if len(reply.Items) != 5 {
		return Peek{}, cmp.Or(reply.Err(), ErrReply)
	}
	return Peek{
		Now:         Millis(reply.Items[0].Int*1000 + reply.Items[1].Int/1000),
		Marker:      reply.Items[2].Text,
		Info:        ParseInfo(reply.Items[3].Text),
		InfoRefusal: reply.Items[4].Text,
	}, nil
}

// DecodeMarkerAndTime reads the replies to a GET of the marker and to TIME.
func DecodeMarkerAndTime(marker, clock driver.Reply) (Peek, error) {
	seconds, errSeconds := strconv.ParseInt(clock.Item(0).Text, 10, 64)
	micros, errMicros := strconv.ParseInt(clock.Item(1).Text, 10, 64)
	if errSeconds != nil || errMicros != nil {
		return Peek{}, cmp.Or(clock.Err(), ErrReply)
	}
	return Peek{Now: Millis(seconds*1000 + micros/1000), Marker: marker.Text}, marker.Err()
}

// Info is what matters of INFO. A field that the server hides is zero.
type Info struct {
	Run           string
	ReplicationID string
	Parent        string // master_replid2, which is "" until a promotion
	Uptime        time.Duration
	// Followed is true if its backlog shows that it has followed its Parent since it started.
	Followed bool
	// Role is "master" or "slave".
	Role string
	// Replicas have acknowledged something. Silent ones are online and have not: they may still be loading.
	Replicas, Silent int
	// HadReplicas is true for up to an hour after the last replica has gone.
	HadReplicas bool
	// Departures counts the replicas that have connected and gone since the server started.
	Departures int
	// Policy is maxmemory_policy, or "" if the server has no limit on memory.
	Policy string
}

// ParseReplication reads only the replication id and the role from the text of INFO.
func ParseReplication(text string) (id, role string) {
	return infoField(text, "master_replid"), infoField(text, "role")
}

// ParseInfo reads the text of INFO's sections.
func ParseInfo(text string) Info {
	uptime := number(infoField(text, "uptime_in_seconds"))
	backlogStart := number(infoField(text, "repl_backlog_first_byte_offset"))
	info := Info{
		Run:         infoField(text, "run_id"),
		Parent:      parent(infoField(text, "master_replid2")),
		Uptime:      time.Duration(uptime) * time.Second,
		Followed:    backlogStart > 0 && backlogStart < number(infoField(text, "second_repl_offset")),
		HadReplicas: infoField(text, "repl_backlog_active") == "1",
	}
	info.ReplicationID, info.Role = ParseReplication(text)
	if arrivals := number(infoField(text, "sync_full")) + number(infoField(text, "sync_partial_ok")); arrivals > 0 {
		info.Departures = int(arrivals - number(infoField(text, "connected_slaves")))
	}
	if infoField(text, "maxmemory") != "0" {
		info.Policy = infoField(text, "maxmemory_policy")
	}
	for i := 0; ; i++ {
		replica := "," + infoField(text, "slave"+strconv.Itoa(i)) + ","
		switch {
		case replica == ",,":
			return info
		case strings.Contains(replica, ",state=") && !strings.Contains(replica, ",state=online,"):
		case strings.Contains(replica, ",offset=0,"):
			info.Silent++
		default:
			info.Replicas++
		}
	}
}

func infoField(text, name string) string {
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSuffix(value, "\r")
}

func parent(replid2 string) string {
	if strings.Trim(replid2, "0") == "" {
		return ""
	}
	return replid2
}

// NXProbe returns a command for the server that has marker. It replies 1 if SET NX is safe there.
func (s Keyspace) NXProbe(marker MarkerKey) driver.Command {
	return nxScript.eval([]string{s.beside(marker.Key, "probe:nx", "")})
}
