package quorlock

import (
	"fmt"

	"github.com/quorlock/quorlock/internal/errs"
)

// Match these with [errors.Is].
var (
	// ErrLocked means that somebody has the lock, or is about to get it. It comes with a *LockedError.
	ErrLocked = errLocked
	// ErrUnavailable means that too few nodes could vote, and then comes with a *NodeError for each that could not. It
	// is also the error of a call that stopped before any answer, or that an overloaded Locker refused.
	ErrUnavailable = errUnavailable
	// ErrLost means that a lease expired or its key was removed, so that somebody else may have the lock.
	ErrLost = errLost
	// ErrReleased means that a lease was unlocked or detached.
	ErrReleased = errReleased
	// ErrClosed means that the Locker was closed, or is shutting down.
	ErrClosed = errClosed
	// ErrInvalid means that an argument, an option or a call is wrong in itself.
	ErrInvalid = errInvalid
)

// These keep the internal package out of the documentation.
var (
	errLocked      = errs.ErrLocked
	errUnavailable = errs.ErrUnavailable
	errLost        = errs.ErrLost
	errReleased    = errs.ErrReleased
	errClosed      = errs.ErrClosed
	errInvalid     = errs.ErrInvalid
)

// LockedError says which lock was refused. It matches [ErrLocked].
type LockedError struct {
	// Name is the lock's. For a MultiMutex it is the name that was refused.
	Name string
	// Holder is the holder's WithHolder text. It is empty if no node told us, as for readers and other libraries.
	Holder string
}

func (e *LockedError) Error() string { return (&errs.Locked{Name: e.Name, Holder: e.Holder}).Error() }
func (e *LockedError) Unwrap() error { return ErrLocked }

// NodeError is why one node could not vote.
type NodeError struct {
	Addr string
	Err  error
}

func (e *NodeError) Error() string { return e.Addr + ": " + e.Err.Error() }
func (e *NodeError) Unwrap() error { return e.Err }

// unavailableError is ErrUnavailable and its NodeErrors, on one line.
type unavailableError struct {
	error
	causes []error
	final  bool
}

func (e *unavailableError) Unwrap() []error { return e.causes }

// Permanent reports whether waiting cannot cure it, which package election needs to know.
func (e *unavailableError) Permanent() bool { return e.final }

// publicError puts this package's error types in the place of the internal ones.
func publicError(err error) error {
	switch e := err.(type) { //nolint:errorlint // the internal packages do not wrap these in anything else
	case *errs.Interrupted:
		return fmt.Errorf("%w: %w", publicError(e.Reason), e.Cause)
	case *errs.Locked:
		locked := &LockedError{Name: e.Name, Holder: e.Holder}
		if e.Hint != "" {
			return fmt.Errorf("%w: %s", locked, e.Hint)
		}
		return locked
	case *errs.Unavailable:
		causes := []error{ErrUnavailable}
		for _, f := range e.Faults {
			causes = append(causes, &NodeError{Addr: f.Addr, Err: f.Err})
		}
		return &unavailableError{error: e, causes: causes, final: e.Final}
	}
	return err
}
