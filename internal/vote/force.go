package vote

import (
	"time"

	"github.com/quorlock/quorlock/internal/errs"
	"github.com/quorlock/quorlock/internal/node"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// revokedPoll is how often ForceUnlock looks whether the holder has stopped.
const revokedPoll = 50 * time.Millisecond

var errRevoked = &errs.Unavailable{Text: "the lock is revoked, and its holder has not stopped yet"}

// ForceUnlock revokes the holders of name, and returns once they have unlocked or their time is up.
func (n *Nodes) ForceUnlock(call Call, name string) error {
	answers, err := n.inspect(call, name)
	if err != nil {
		return err
	}
	victims := victimsOf(answers)
	for {
		r := n.force(n.Key(name), victims, call.Timeouts)
		if err := call.complete(r); err != nil {
			return err
		}
		wait, done := nextVictims(victims, r.snapshot())
		if done {
			return nil
		}
		if err := call.wait(errRevoked, nil, time.After(wait)); err != nil {
			return err
		}
	}
}

// victimsOf names the holder to revoke on each node. It spares waiters' partial grants, which they may have counted,
// unless nobody has a majority: then any of the keys may be the holder's.
func victimsOf(inspected []node.Answer) []protocol.Value {
	holder := majorityHolder(inspected)
	victims := make([]protocol.Value, len(inspected))
	for i, a := range inspected {
		victims[i] = holder
		if a.Verdict != quorum.Yes {
			continue
		}
		if here := a.Detail.Holder; holder == "" || here.IsRevoked() || here.IsReaders() && holder.IsReaders() {
			victims[i] = here
		}
	}
	return victims
}

func (n *Nodes) force(key string, victims []protocol.Value, timeouts Timeouts) *Round {
	requests := make([]*node.Request, len(victims))
	revoked := protocol.NewRevoked()
	for i, victim := range victims {
		requests[i] = &node.Request{Kind: node.Force, Key: key, Value: revoked, Arg: string(victim)}
	}
	return n.askEach(requests, quorum.DecideSurvey, timeouts, nil)
}

// nextVictims updates victims from the answers to a force, and returns when to force again, or that all have gone.
func nextVictims(victims []protocol.Value, answers []node.Answer) (wait time.Duration, done bool) {
	wait, done = revokedPoll, true
	for i, a := range answers {
		switch d := a.Detail; {
		case d == nil:
		case d.Holder.IsRevoked():
			victims[i] = ""
			wait, done = min(wait, d.Left+time.Millisecond), false
		case d.Holder.IsReaders() && victims[i].IsReaders() && a.Verdict == quorum.No:
			victims[i] = d.Holder // the reader that stood for them has left
			wait, done = 0, false
		default:
			victims[i] = ""
		}
	}
	return wait, done
}
