package quorlock

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/quorlock/quorlock/internal/vote"
)

// Match these with [errors.Is].
var (
	// ErrLocked means that somebody has the lock, or is about to get it.
	ErrLocked = errors.New("quorlock: locked")
	// ErrUnavailable means that too few nodes could vote. It comes with a *NodeError for each that could not.
	ErrUnavailable = errors.New("quorlock: Redis is unavailable")
	// ErrLost means that a lease expired or its key was removed, so that somebody else may have the lock.
	ErrLost = errors.New("quorlock: lock lost")
	// ErrReleased means that a lease was unlocked or detached.
	ErrReleased = errors.New("quorlock: lease released")
	// ErrClosed means that the Locker was closed.
	ErrClosed = errors.New("quorlock: Locker closed")
	// ErrInvalid means that an argument, an option or a call is wrong in itself.
	ErrInvalid = errors.New("quorlock: invalid")
)

var (
	errExpired  = fmt.Errorf("%w: the lease ran out", ErrLost)
	errMaxHold  = fmt.Errorf("%w: MaxHold has passed", ErrLost)
	errRemoved  = fmt.Errorf("%w: its key is gone", ErrLost)
	errNoAnswer = fmt.Errorf("%w: no answer yet", ErrUnavailable)
	errTooSlow  = fmt.Errorf("%w: the grant came too late to be of use", ErrUnavailable)
	errSibling  = fmt.Errorf("%w: the lease in the context has a nested lease already; "+
		"deeper calls need that one's context", ErrLocked)
)

// NodeError is why one node could not vote.
type NodeError struct {
	Addr string
	Err  error
}

func (e *NodeError) Error() string { return e.Addr + ": " + e.Err.Error() }
func (e *NodeError) Unwrap() error { return e.Err }

// unavailableError is ErrUnavailable and its NodeErrors, on one line.
type unavailableError struct {
	nodes     []error
	incurable bool
}

func unavailable(r *vote.Round) *unavailableError {
	faults, incurable := r.Faults()
	err := &unavailableError{incurable: incurable}
	for _, f := range faults {
		err.nodes = append(err.nodes, &NodeError{Addr: f.Addr, Err: f.Err})
	}
	return err
}

func (e *unavailableError) Error() string {
	var text strings.Builder
	text.WriteString(ErrUnavailable.Error())
	separator := ": "
	for _, err := range e.nodes {
		text.WriteString(separator + err.Error())
		separator = "; "
	}
	return text.String()
}

func (e *unavailableError) Unwrap() []error { return append([]error{ErrUnavailable}, e.nodes...) }

func invalid(cause error) error { return fmt.Errorf("%w: %w", ErrInvalid, cause) }

func invalidf(format string, args ...any) error { return invalid(fmt.Errorf(format, args...)) }

// abandoned returns nil, or the error of a call whose context has ended before Redis answered.
func abandoned(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return gaveUp(errNoAnswer, err)
	}
	return nil
}

// gaveUp is the error of a wait that its context ended.
func gaveUp(reason, ctxErr error) error { return fmt.Errorf("%w: %w", reason, ctxErr) }
