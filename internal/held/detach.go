package held

import (
	"context"
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/event"
	"github.com/quorlock/quorlock/internal/protocol"
)

// errDetached is ErrReleased. Its address tells a detached lease from an unlocked one.
var errDetached = errs.ErrReleased

// Detach ends the lease and its Lock, leaves the key in place, and returns the token that resumes it.
func (l *Lease) Detach() (token string, err error) {
	r := &l.refs[0]
	switch {
	case l.spec.Shared:
		return "", errs.Invalidf("a read lease cannot be detached")
	case len(l.refs) > 1:
		return "", errs.Invalidf("a lease on several names cannot be detached")
	case r.parent != nil:
		return "", errs.Invalidf("a nested lease cannot be detached")
	}
	if err := l.Err(); err != nil {
		return "", err
	}
	d, err := r.detach()
	if err != nil {
		return "", err
	}
	settle(l)
	k := r.lock
	k.retire(false)
	// Until then, a late grant for this token must not be taken for a stray and released.
	time.AfterFunc(time.Until(k.until()), func() { k.claim.Forget(d.Keep) })
	return d.Encode(k.claim.Key()), nil
}

func (r *Ref) detach() (protocol.Detached, error) {
	k, l := r.lock, r.lease
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.cause != nil:
		return protocol.Detached{}, k.cause
	case r.child != nil:
		return protocol.Detached{}, errs.Invalidf("a lease with nested leases cannot be detached")
	case !l.unlocked.CompareAndSwap(false, true):
		return protocol.Detached{}, errs.ErrReleased
	}
	l.cause.CompareAndSwap(nil, &errDetached)
	r.state = left
	r.unlink()
	r.reportEnd(context.Background()).Finish(event.Released, nil)
	k.end(errDetached)
	return protocol.Detached{Token: k.claim.Value.Token(), TTL: k.ttl, Keep: k.bounds.keep(), Limit: k.bounds.limit()}, nil
}
