// Package errs has the errors that the internal packages return. The root package exports the sentinels, and turns
// [Locked] and [Fault] into its own types.
package errs

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Every error matches one of these. The root package documents them.
var (
	ErrLocked      = errors.New("quorlock: locked")
	ErrUnavailable = errors.New("quorlock: Redis is unavailable")
	ErrLost        = errors.New("quorlock: lock lost")
	ErrReleased    = errors.New("quorlock: lease released")
	ErrClosed      = errors.New("quorlock: Locker closed")
	ErrInvalid     = errors.New("quorlock: invalid")
)

// The ways to lose a lease.
var (
	ErrExpired = fmt.Errorf("%w: the lease ran out", ErrLost)
	ErrMaxHold = fmt.Errorf("%w: MaxHold has passed", ErrLost)
	ErrRemoved = fmt.Errorf("%w: its key is gone", ErrLost)
	ErrSpent   = fmt.Errorf("%w: the token is spent or has expired", ErrLost)
)

// Reasons for which a call has no lease although nobody refused it.
var (
	ErrNoAnswer error = &Unavailable{Text: "stopped before any answer"}
	ErrTooSlow        = fmt.Errorf("%w: the grant came too late to be of use", ErrUnavailable)
)

// Locked is ErrLocked for one lock.
type Locked struct {
	Name   string
	Holder string // empty if unknown
	Hint   string // what the caller can do about it, or empty
}

func (e *Locked) Error() string {
	text := fmt.Sprintf("%v: %.200q", ErrLocked, e.Name)
	if e.Holder != "" {
		text += fmt.Sprintf(" is held by %.200q", e.Holder)
	}
	if e.Hint != "" {
		text += ": " + e.Hint
	}
	return text
}

func (e *Locked) Unwrap() error { return ErrLocked }

// Fault is why one node could not vote.
type Fault struct {
	Addr string
	Err  error
}

// Unavailable is ErrUnavailable with its causes.
type Unavailable struct {
	Text   string // if set, it replaces the words that blame Redis
	Faults []Fault
	Final  bool // waiting will not cure it
}

func (e *Unavailable) Error() string {
	if e.Text != "" {
		return "quorlock: " + e.Text
	}
	var text strings.Builder
	text.WriteString(ErrUnavailable.Error())
	separator := ": "
	for _, f := range e.Faults {
		text.WriteString(separator + f.Addr + ": " + f.Err.Error())
		separator = "; "
	}
	return text.String()
}

func (e *Unavailable) Unwrap() error { return ErrUnavailable }

// Overloaded is the error of a call that a limit of the Locker refuses.
func Overloaded(format string, args ...any) error {
	return &Unavailable{Text: "overloaded: " + fmt.Sprintf(format, args...), Final: true}
}

// Passing reports whether err is a refusal or an outage that may be over on another attempt.
func Passing(err error) bool {
	if outage, ok := errors.AsType[*Unavailable](err); ok {
		return !outage.Final
	}
	return errors.Is(err, ErrLocked) || errors.Is(err, ErrUnavailable)
}

// Interrupted is a wait that its context ended.
type Interrupted struct {
	Reason error // what it was waiting for
	Cause  error // the context's error
}

func (e *Interrupted) Error() string   { return e.Reason.Error() + ": " + e.Cause.Error() }
func (e *Interrupted) Unwrap() []error { return []error{e.Reason, e.Cause} }

// GaveUp is the error of a wait for reason that ended with the context's error ctxErr.
func GaveUp(reason, ctxErr error) error {
	if earlier, ok := errors.AsType[*Interrupted](reason); ok {
		reason = earlier.Reason
	}
	return &Interrupted{Reason: reason, Cause: ctxErr}
}

// Abandoned returns nil, or the error of a call whose context has ended before Redis answered.
func Abandoned(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return GaveUp(ErrNoAnswer, err)
	}
	return nil
}

// Invalid is ErrInvalid with its cause.
func Invalid(cause error) error { return fmt.Errorf("%w: %w", ErrInvalid, cause) }

// Invalidf is Invalid with a formatted cause.
func Invalidf(format string, args ...any) error { return Invalid(fmt.Errorf(format, args...)) }
