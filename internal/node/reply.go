package node

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

func (b *batch) decode() {
	for _, call := range b.own {
		_, _ = b.decodeCall(call)
	}
	var marker *Marker
	var markerErr error
	if b.shared.cmd != nil {
		marker, markerErr = b.decodeCall(&b.shared)
	}
	for i := range b.results {
		r := &b.results[i]
		if r.set == nil {
			continue
		}
		switch err := r.set.Err(); {
		case err == nil && b.link.node.markerKey == "":
			r.Verdict = Yes
		case err == nil:
			r.Verdict, r.Marker, r.err = Yes, marker, markerErr
		case errors.Is(err, redis.Nil):
			// The script says who has the key, which may be this very token, and queues.
			r.Verdict, r.contended, r.redo = No, true, true
			r.op.source = redis.HasErrorPrefix(markerErr, "NOSCRIPT")
		default:
			r.err = err
		}
	}
	for _, cmd := range b.cmds {
		if err := cmd.Err(); err != nil && !refused(err) {
			b.fault = err
			break
		}
	}
}

// decodeCall fills in the results of one script call, and returns its marker.
func (b *batch) decodeCall(call *scriptCall) (marker *Marker, err error) {
	report, err := call.decode()
	if report != "" {
		marker, err = b.link.node.readMarker(report)
	}
	for _, r := range call.others {
		if r.err == nil && r.op.Kind.vouches() {
			r.Marker, r.err = marker, err
		}
	}
	return marker, err
}

// decode fills in the results, and returns the marker if one was asked for.
func (c *scriptCall) decode() (marker string, err error) {
	value, err := c.cmd.Result()
	reply, _ := value.([]any)
	if _, short := value.(string); short {
		reply = []any{value, int64(1)}
	}
	done := len(c.plain) * int(field[int64](reply, 1))
	if err == nil && len(reply) != 2+c.len()-done {
		err = errReply
	}
	for i := range c.len() {
		switch r := c.at(i); {
		case err != nil:
			r.err = err
		case i < done:
			r.Verdict = Yes
		default:
			r.decode(reply[2+i-done])
		}
	}
	return field[string](reply, 0), err
}

// decode reads one op's result.
func (r *result) decode(reply any) {
	var fields []any
	switch reply := reply.(type) {
	case int64:
		r.Verdict = verdictOf(reply)
		return
	case string:
		r.err = scriptError(reply[1:])
		return
	case []any:
		fields = reply
	default:
		r.err = errReply
		return
	}
	r.Verdict, r.contended = verdictOf(field[int64](fields, 0)), true
	r.Detail = &Detail{Left: time.Duration(field[int64](fields, 1)) * time.Millisecond, Holder: Value(field[string](fields, 2))}
	switch r.op.Kind {
	case Fence:
		r.Detail = &Detail{Fence: field[int64](fields, 1)}
	case Inspect:
		r.Detail.Readers, r.Detail.Waiters = int(field[int64](fields, 3)), int(field[int64](fields, 4))
	default:
		r.heard = hearing(field[int64](fields, 3))
		r.Detail.Heard = r.heard == heard
	}
}

func field[T int64 | string](fields []any, i int) (value T) {
	if i < len(fields) {
		value, _ = fields[i].(T)
	}
	return value
}

func verdictOf(n int64) Verdict {
	if n == 1 {
		return Yes
	}
	return No
}
