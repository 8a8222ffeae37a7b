package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// replicationDelay is the most that a write takes to a healthy replica, and its acknowledgement back.
const replicationDelay = 2 * time.Millisecond

// replication is a server's part in it. A master sends all its data after each write, which is simple and as good.
type replication struct {
	master     *server // nil on a master
	stream     *stream // from its master
	streams    []*stream
	hadReplica bool
	syncs      int // replicas that have connected in this run
	promotions int
	previousID string   // master_replid2
	followed   bool     // it was promoted in this run
	waiters    []func() // clients in WAIT
}

// stream is the connection from a master to a replica.
type stream struct {
	replica *server
	loading bool
	broken  bool
	due     time.Time // nothing that is sent now arrives earlier
	acked   int
	counted int // the master's offset when the first acknowledgement came; writes up to it did not wait for this replica
}

// complete reports whether the replica has every write that waited for all replicas.
func (st *stream) complete() bool { return !st.broken && st.acked > 0 && st.acked >= st.counted }

func (s *server) offset() int { return s.writes + 1 }

// follow makes s a replica of master. It shows as online at once, though it first loads a snapshot.
func (s *server) follow(master *server, loading time.Duration) {
	s.unfollow(0)
	st := &stream{replica: s, loading: true}
	s.master, s.stream = master, st
	master.streams, master.hadReplica = append(master.streams, st), true
	master.syncs++
	s.world.after(loading, func() {
		st.loading = false
		master.send(st)
	})
}

// unfollow breaks the stream to s. Its master notices that after a while.
func (s *server) unfollow(unnoticed time.Duration) {
	master, st := s.master, s.stream
	if st == nil {
		return
	}
	st.broken, s.stream = true, nil
	s.world.after(unnoticed, func() {
		master.streams = slices.DeleteFunc(master.streams, func(other *stream) bool { return other == st })
	})
}

func (s *server) replicate() {
	for _, st := range s.streams {
		s.send(st)
	}
}

func (s *server) send(st *stream) {
	if st.loading || st.broken {
		return
	}
	w, items, offset := s.world, maps.Clone(s.items), s.offset()
	delay := max(time.Until(st.due), w.dice.upTo(replicationDelay))
	st.due = time.Now().Add(delay)
	w.after(delay, func() {
		if st.broken {
			return
		}
		st.replica.items = items
		w.after(w.dice.upTo(replicationDelay), func() {
			st.counted = cmp.Or(st.counted, s.offset())
			st.acked = max(st.acked, offset)
			s.wakeWaiters()
		})
	})
}

// wait is WAIT. It calls done when enough replicas have the writes of c, the time is up, or c is closed.
func (s *server) wait(c *session, need int, timeout time.Duration, done func(reply)) {
	if s.master != nil {
		done(failure("ERR WAIT cannot be used with replica instances."))
		return
	}
	end, over := time.Now().Add(timeout), false
	var check func()
	check = func() {
		acks := 0
		for _, st := range s.streams {
			if st.acked >= c.wrote {
				acks++
			}
		}
		switch {
		case over:
		case acks >= need, !c.open(), timeout > 0 && !time.Now().Before(end):
			over = true
			done(count(acks))
		default:
			s.waiters = append(s.waiters, check)
		}
	}
	check()
	if !over {
		s.world.after(timeout, check)
	}
}

func (s *server) wakeWaiters() {
	waiters := s.waiters
	s.waiters = nil
	for _, check := range waiters {
		check()
	}
}

func (s *server) replicationInfo() string {
	var info strings.Builder
	role, backlog := "master", 0
	if s.master != nil {
		role = "slave"
	}
	if s.hadReplica || s.previousID != "" {
		backlog = 1
	}
	fmt.Fprintf(&info, "# Replication\r\nrole:%s\r\nconnected_slaves:%d\r\n", role, len(s.streams))
	for i, st := range s.streams {
		fmt.Fprintf(&info, "slave%d:ip=%s,port=6379,state=online,offset=%d,lag=0\r\n", i, st.replica.name, st.acked)
	}
	fmt.Fprintf(&info, "master_replid:%s\r\nmaster_replid2:%040s\r\nmaster_repl_offset:%d\r\nrepl_backlog_active:%d\r\n",
		s.newID(), s.previousID, s.offset(), backlog)
	if s.followed {
		info.WriteString("second_repl_offset:2\r\nrepl_backlog_first_byte_offset:1\r\n")
	}
	return info.String()
}
