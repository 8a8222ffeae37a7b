package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// ErrRecovering is in the error of a node that is in its quarantine.
var ErrRecovering = errors.New("recovering")

var (
	errTimeout       = errors.New("no answer within the node timeout")
	errSkipped       = errors.New("skipped: its answer was no longer needed")
	errChanged       = errors.New("the server changed while it was voting")
	errOldConnection = errors.New("the address may lead to another master by now")
	errReplica       = errors.New("READONLY it is a replica, not a master")
	errRival         = fmt.Errorf("%w from a loss of data, and has an older key in the way", ErrRecovering)
	errNoAck         = errors.New("too few replicas acknowledged the write")
	errNoReplicas    = errors.New("its replicas are gone, so locks are no longer acknowledged by any; " +
		"single.WithReplicaAcks(1) would refuse them instead")
	errStrayBrace = setupError{errors.New("on a cluster, a { in the prefix must start a whole hash tag")}
)

// setupError is a fault that only a change of settings cures.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

func errEviction(policy string) error {
	return setupError{fmt.Errorf("its maxmemory-policy %s can evict a held lock: set noeviction or a volatile-* policy, "+
		"or accept that with quorlock.WithEvictionAllowed(true)", policy)}
}

func errTooFewAcks(got, need int) error {
	return fmt.Errorf("%w: %d of %d (see single.WithReplicaAcks)", errNoAck, got, need)
}

// errCannotWait explains a WAIT that was refused.
func errCannotWait(cause error) error {
	if !forbidden(cause) {
		return fmt.Errorf("cannot wait for replicas: %w", cause)
	}
	return setupError{fmt.Errorf("cannot wait for replicas: allow WAIT, or do without by single.WithReplicaAcks(0): %w",
		Presentable(cause))}
}

var errShardedReplicas = setupError{errors.New("cannot wait for replicas through a proxy that shards: " +
	"do without by single.WithReplicaAcks(0)")}

var errShardedScan = setupError{errors.New("SCAN cannot reach every server behind a proxy that shards")}

// Recovering says why a node is not trusted for term, or returns nil if it is.
func Recovering(g quorum.Guard, s *quorum.NodeState, term quorum.Term) error {
	wait, cause := g.Wait(s, term), "a start or a loss of data"
	switch {
	case wait == 0:
		return nil
	case wait == quorum.UntilCopied:
		return fmt.Errorf("%w from %s, until the other nodes' locks have been copied to it", ErrRecovering, cause)
	case s.Jumped && s.SinceJump < g.Quarantine:
		cause = "a jump of its clock"
	case s.Marker.Loss&protocol.Promotion != 0:
		cause = "a failover"
	}
	return fmt.Errorf("%w from %s, in quarantine for another %v (see WithQuarantine)",
		ErrRecovering, cause, wait.Round(time.Millisecond))
}

// Incurable reports whether err comes from a set-up that trying again will not change.
func Incurable(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, setup := errors.AsType[setupError](err)
	return untrusted || setup || errors.Is(err, driver.ErrClosed) || errors.Is(err, protocol.ErrMarker) || forbidden(err) ||
		refusedWith(err, "NOAUTH", "WRONGPASS", "invalid password", "without any password configured", "CROSSSLOT",
			"Protocol error: unauthenticated", "DB index is out of range", "cluster support disabled")
}

// forbidden reports whether the server will never run a command for this user. It goes by parts of the text, as servers
// word ACL errors inside scripts differently and without their code.
func forbidden(err error) bool {
	return refusedWith(err, "NOPERM", "can't run this command", "can't access at least one", "o permissions to", "ACL failure",
		"unknown command", "Unknown Redis command", "not allowed from script", "unsupported command")
}

// refusedWith reports whether err is a server's refusal that has one of the given parts.
func refusedWith(err error, parts ...string) bool {
	text, ok := errors.AsType[driver.ServerError](err)
	for _, part := range parts {
		if ok && strings.Contains(string(text), part) {
			return true
		}
	}
	return false
}

// refusalCode returns the first word of a server's refusal of a whole command, and the rest.
func refusalCode(err error) (code, rest string) {
	if _, partial := errors.AsType[protocol.StepError](err); partial {
		return "", ""
	}
	text, _ := errors.AsType[driver.ServerError](err)
	code, rest, _ = strings.Cut(string(text), " ")
	return code, rest
}

// demoted reports whether err comes from a server that is no master.
func demoted(err error) bool { return errors.Is(err, errReplica) || refusedWith(err, "READONLY") }

// unsent reports whether err shows that the command did not run. A script that fails part way has still run.
func unsent(err error) bool {
	code, _ := refusalCode(err)
	dial, ok := errors.AsType[*net.OpError](err)
	return code != "" || ok && dial.Op == "dial"
}

// hungUp reports whether the connection was closed under the command, so that another one may well work.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Presentable keeps arguments that a server echoes (a password, if it does not know AUTH) out of the caller's errors.
func Presentable(err error) error {
	if text, _, echoes := strings.Cut(err.Error(), ", with args beginning"); echoes {
		return driver.ServerError(text)
	}
	return err
}
