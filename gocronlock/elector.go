package gocronlock

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-co-op/gocron/v2"
	"golang.org/x/sync/singleflight"

	"github.com/quorlock/quorlock"
)

// Elector is a gocron.Elector whose leader is the holder of a lock.
//
// The first replica at which a job is due takes the lock, and keeps it until it closes its Elector or loses the lease.
// Another then takes over when its own next job is due. So the one interval in which the leader changes can be shorter or
// longer than the rest.
type Elector struct {
	mutex    quorlock.Mutex
	attempts singleflight.Group // jobs that are due together share one answer

	mu     sync.Mutex // held during an attempt, so that Close cannot miss its lease
	lease  *quorlock.Lease
	closed bool
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector returns an Elector that leads while it holds m.
func NewElector(m quorlock.Mutex) *Elector { return &Elector{mutex: m} }

// IsLeader returns nil if this replica leads, and takes the lead if nobody has it. It returns [quorlock.ErrLocked] if
// another replica leads.
func (e *Elector) IsLeader(ctx context.Context) error {
	select {
	case result := <-e.attempts.DoChan("", func() (any, error) { return nil, e.lead() }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Elector) lead() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.mutex == nil:
		return fmt.Errorf("%w: gocronlock.NewElector needs a mutex", quorlock.ErrInvalid)
	case e.closed:
		return quorlock.ErrClosed
	case e.lease != nil && e.lease.Err() == nil:
		return nil
	}
	// The attempt serves several jobs, so none of their contexts may end it. The node timeout does.
	e.lease, err = e.mutex.TryLock(context.Background())
	return err
}

// Close gives up the lead for good, so that another replica need not wait for the TTL. Call it after the scheduler's
// Shutdown and before the Locker's. It returns [quorlock.ErrUnavailable] if Redis did not confirm the release.
func (e *Elector) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.lease == nil {
		return nil
	}
	if err := e.lease.Unlock(context.Background()); errors.Is(err, quorlock.ErrUnavailable) {
		return err
	}
	return nil
}
