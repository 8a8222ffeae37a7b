package node

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

var (
	errTimeout  = errors.New("no answer within the node timeout")
	errBacklog  = errors.New("too many operations are waiting for this node")
	errSkipped  = errors.New("skipped: its answer was no longer needed")
	errReply    = errors.New("unexpected reply")
	errNoAck    = errors.New("too few replicas acknowledged the write")
	errAckCheck = errors.New("cannot wait for replicas")
)

// scriptError is an error that one operation raised inside the script.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

// incurable has parts of error texts, as servers word ACL errors inside scripts differently and without their code.
var incurable = []string{
	"NOAUTH", "WRONGPASS", "NOPERM", "invalid password", "without any password configured", "CROSSSLOT",
	"can't run this command", "can't access at least one", "no permissions to", "No permissions to", "ACL failure",
	"DB index is out of range", "unknown command", "cluster support disabled",
}

// Incurable reports whether err comes from a set-up that trying again will not change.
func Incurable(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, redis.ErrClosed) || errors.Is(err, errMarker) {
		return true
	}
	if !refused(err) {
		return false
	}
	for _, part := range incurable {
		if strings.Contains(err.Error(), part) {
			return true
		}
	}
	return false
}

// refused reports whether the server itself answered with err.
func refused(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// passing reports whether err is a server's refusal of every command for a while.
func passing(err error) bool {
	return redis.IsLoadingError(err) || redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "BUSY")
}

// misplaced reports whether a script found, part way, that its key is not this server's to write.
func misplaced(err error) bool {
	return refused(err) && (strings.Contains(err.Error(), "READONLY") || strings.Contains(err.Error(), "non local key"))
}

// unsent reports whether err shows that the command did not run. A script that fails part way has still run.
func unsent(err error) bool {
	if _, partial := errors.AsType[scriptError](err); partial {
		return false
	}
	dial, ok := errors.AsType[*net.OpError](err)
	return ok && dial.Op == "dial" || refused(err) || errors.Is(err, redis.ErrClosed)
}

// hungUp reports whether the connection was closed under the command, so that another one may well work.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Presentable keeps the link's own cancellation, and arguments that a server echoes (a password, if it does not know
// AUTH), out of the caller's errors.
func Presentable(err error) error {
	if errors.Is(err, context.Canceled) {
		return errTimeout
	}
	if text, _, echoes := strings.Cut(err.Error(), ", with args beginning"); echoes {
		return scriptError(text)
	}
	return err
}
