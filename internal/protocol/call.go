package protocol

import (
	"cmp"
	"strconv"
	"time"

	"github.com/quorlock/quorlock/driver"
)

// Step is one operation on one key, inside the batch script. lua/ops.lua says what each does.
type Step struct {
	Name  string
	Key   string
	Side  string // the queue, counter or spent token; "" for none
	Value Value
	TTL   time.Duration
	Arg   string
}

// The names of the steps.
const (
	StepLock      = "lock"
	StepRepair    = "repair"
	StepReclaim   = "reclaim"
	StepRenew     = "renew"
	StepRelease   = "release"
	StepFence     = "fence"
	StepResume    = "resume"
	StepUnresume  = "unresume"
	StepInspect   = "inspect"
	StepExists    = "exists"
	StepForce     = "force"
	StepCopy      = "copy"
	StepUncopy    = "uncopy"
	StepRecognize = "recognize"
	StepAwait     = "await"
	StepRing      = "ring"
)

// SideArg is the argument of a renewal or a release.
func SideArg(shared bool) string {
	if shared {
		return "r"
	}
	return "w"
}

// LockArg is the argument of an attempt that queues for life, on behalf of so many callers.
func LockArg(shared bool, callers int, life time.Duration) string {
	digits := strconv.FormatUint(1<<32|uint64(max(callers, 1)), 16)[1:]
	return SideArg(shared) + digits + FormatMillis(life)
}

// RepairArg is the argument of a repair that queues for life.
func RepairArg(shared bool, life time.Duration) string { return SideArg(shared) + FormatMillis(life) }

// ReclaimArg is the argument of a reclaim that may run until the given time.
func ReclaimArg(shared bool, until Millis) string {
	return SideArg(shared) + strconv.FormatInt(int64(until), 10)
}

// DrawArg is the argument of a fence that draws a new number, and proposes the given time for it.
func DrawArg(proposal time.Time) string { return "~" + strconv.FormatInt(proposal.UnixMicro(), 10) }

// RaiseArg is the argument of a fence that raises the counter to floor.
func RaiseArg(floor int64) string { return ">" + strconv.FormatInt(floor, 10) }

// CopyArg is the argument of a copy to the node with the given marker. revoked goes in if there is a conflict with a grant
// that may have been counted.
func CopyArg(marker Marker, counted bool, revoked Value) string {
	return flag(counted) + string(revoked) + marker.String()
}

// FormatMillis rounds up, so that a key never ends before the validity that was computed for it.
func FormatMillis(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Millisecond-1)/time.Millisecond), 10)
}

// Settings returns what the batch script needs to know of its server and its sender.
func Settings(evicts, countsSubscribers bool, quarantine time.Duration, channel string) string {
	return flag(evicts) + flag(countsSubscribers) + FormatMillis(quarantine) + " " + channel
}

// Call is one run of the batch script. lua/batch.lua describes its arguments.
type Call struct {
	// Releases are writers' plain releases. They run before Steps, and use only Key, Side and Value.
	Releases []Step
	Steps    []Step
	// Records and Marker are keys, or "" if the script is to do without.
	Records, Marker string
	Settings        string
	// WithSource is for a server that lacks the script.
	WithSource bool
}

// Len returns the number of releases and steps.
func (c *Call) Len() int { return len(c.Releases) + len(c.Steps) }

// isSmall reports whether the call is one plain release, for which a small script is tried first.
func (c *Call) isSmall() bool {
	return len(c.Releases) == 1 && len(c.Steps) == 0 && c.Records == "" && c.Releases[0].Side != ""
}

// AppendCommand appends the words of the call's command to words.
func (c *Call) AppendCommand(words []string) []string {
	if c.isSmall() {
		release := &c.Releases[0]
		return append(releaseScript.appendName(words, c.WithSource), "2", release.Key, release.Side, string(release.Value))
	}
	words = batchScript.appendName(words, c.WithSource)
	words = append(words, strconv.Itoa(2*c.Len()+2))
	first := len(words)
	all := [...][]Step{c.Releases, c.Steps}
	for _, steps := range all {
		for i := range steps {
			words = append(words, steps[i].Key)
		}
	}
	for _, steps := range all {
		for i := range steps {
			words = append(words, cmp.Or(steps[i].Side, steps[i].Key))
		}
	}
	words = append(words, cmp.Or(c.Marker, words[first]), cmp.Or(c.Records, words[first]))
	words = append(words, c.Settings, strconv.Itoa(len(c.Releases)))
	for i := range c.Releases {
		words = append(words, string(c.Releases[i].Value))
	}
	for i := range c.Steps {
		step := &c.Steps[i]
		words = append(words, step.Name, string(step.Value), FormatMillis(step.TTL), step.Arg)
	}
	return words
}

// Result is what one step came to.
type Result struct {
	Yes bool
	// Again is true if a shortcut has done nothing, and the full step must follow.
	Again  bool
	Err    error
	Detail *Detail // nil if there is no more to say
}

// Listening is whether a server sees the sender's subscription.
type Listening int8

// The answers to that.
const (
	CannotTell Listening = iota - 1
	NotListening
	IsListening
)

// Detail is the rest of a Result.
type Detail struct {
	Left      time.Duration // of the key; negative if it has no expiry or is missing
	Holder    Value         // who has the key
	Listening Listening     // of an attempt that was refused
	Fence     int64
	Readers   int
	Waiters   []Waiter
}

// Waiter is one entry of a queue.
type Waiter struct {
	Value   Value
	Shared  bool
	Callers int
}

// ReleaseResult returns what came of Releases[i].
func (c *Call) ReleaseResult(reply driver.Reply, i int) Result {
	switch {
	case reply.Kind == driver.Integer:
		return Result{Yes: reply.Int == 1, Again: reply.Int == 0}
	case reply.Item(0).Int == 1:
		return Result{Yes: true}
	}
	return decodeResult(reply, 1+i, StepRelease)
}

// StepResult returns what came of Steps[i].
func (c *Call) StepResult(reply driver.Reply, i int) Result {
	at := 1 + i
	if reply.Item(0).Int == 0 {
		at += len(c.Releases)
	}
	return decodeResult(reply, at, c.Steps[i].Name)
}

// StepError is an error that one step raised. The script has run, and may have written.
type StepError struct{ driver.ServerError }

func (e StepError) Unwrap() error { return e.ServerError }

func decodeResult(reply driver.Reply, at int, step string) Result {
	switch item := reply.Item(at); item.Kind {
	case driver.Integer:
		return Result{Yes: item.Int == 1}
	case driver.String:
		return Result{Err: StepError{driver.ServerError(item.Text)}}
	case driver.Array:
		return Result{Yes: item.Item(0).Int == 1, Detail: decodeDetail(item, step)}
	default:
		return Result{Err: cmp.Or(reply.Err(), ErrReply)}
	}
}

func decodeDetail(item driver.Reply, step string) *Detail {
	if step == StepFence {
		return &Detail{Fence: item.Item(1).Int}
	}
	d := &Detail{Left: time.Duration(item.Item(1).Int) * time.Millisecond, Holder: Value(item.Item(2).Text)}
	if step != StepInspect {
		d.Listening = Listening(item.Item(3).Int)
		return d
	}
	d.Readers = int(item.Item(3).Int)
	for _, entry := range item.Item(4).Items {
		d.Waiters = append(d.Waiters, Waiter{Value(entry.Item(0).Text), entry.Item(1).Int == 1, int(entry.Item(2).Int)})
	}
	return d
}
