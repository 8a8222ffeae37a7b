package node

import (
	"context"
	_ "embed"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/batch.lua
	batchLua string
	//go:embed lua/key.lua
	keyLua string
	//go:embed lua/queue.lua
	queueLua string
	//go:embed lua/ops.lua
	opsLua string

	scriptSource = batchLua + keyLua + queueLua + opsLua
	scriptHash   = redis.NewScript(scriptSource).Hash()
)

var opNames = [...]string{
	Acquire: "lock", Repair: "repair", Renew: "renew", Resume: "resume", Fence: "fence",
	Release: "release", Inspect: "inspect", Force: "force", Found: "found",
}

// scriptCall is one run of the script, on some ops of a batch. lua/batch.lua describes its arguments.
type scriptCall struct {
	plain  []*result // releases that may take the short path
	others []*result
	marker bool
	source bool
	cmd    *redis.Cmd
}

func (c *scriptCall) add(r *result) {
	op := r.op
	c.marker = c.marker || op.Kind.vouches()
	c.source = c.source || op.source
	if op.Kind == Release && !op.scripted && !op.Shared && op.Keep == 0 && !op.Seat.is(seatQueued) {
		c.plain = append(c.plain, r)
	} else {
		c.others = append(c.others, r)
	}
}

func (c *scriptCall) len() int { return len(c.plain) + len(c.others) }

func (c *scriptCall) at(i int) *result {
	if i < len(c.plain) {
		return c.plain[i]
	}
	return c.others[i-len(c.plain)]
}

func (c *scriptCall) build(ctx context.Context, n *Node) *redis.Cmd {
	keys, mode := 2*c.len(), "s"
	switch {
	case n.markerKey != "" && c.marker:
		keys, mode = keys+1, "v"
	case n.markerKey != "":
		keys, mode = keys+1, "g"
	case n.Cluster:
		mode = "c"
	}
	args := make([]any, 0, 6+keys+len(c.plain)+4*len(c.others))
	if c.source {
		args = append(args, "eval", scriptSource, keys)
	} else {
		args = append(args, "evalsha", scriptHash, keys)
	}
	args = args[:3+2*c.len()]
	for i := range c.len() {
		op := c.at(i).op
		args[3+i], args[3+c.len()+i] = op.Key, op.side()
	}
	if n.markerKey != "" {
		args = append(args, n.markerKey)
	}
	args = append(args, n.channel, mode, len(c.plain))
	for _, r := range c.plain {
		args = append(args, string(r.op.Value))
	}
	for _, r := range c.others {
		args = r.op.appendArgs(args)
	}
	c.cmd = redis.NewCmd(ctx, args...)
	return c.cmd
}

// side returns the op's second key. A queue is optional; a counter or spent record is not.
func (op *Op) side() string {
	if op.Side == "" || op.alone && op.Kind != Fence && op.Kind != Resume {
		return op.Key
	}
	return op.Side
}

func (op *Op) appendArgs(args []any) []any {
	name, value := opNames[op.Kind], string(op.Value)
	switch op.Kind {
	case Acquire, Repair:
		if op.Shared {
			name = "r" + name
		}
		return append(args, name, value, millis(op.TTL), millis(op.Life))
	case Release:
		return append(args, name, value, millis(op.keepLeft()), "")
	case Renew, Inspect:
		return append(args, name, value, millis(op.TTL), "")
	default:
		return append(args, name, value, millis(op.TTL), op.Arg(int(op.Index)))
	}
}

// millis rounds up, so that a key never ends before the validity that was computed for it.
func millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }
