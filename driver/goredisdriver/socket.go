package goredisdriver

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"time"
)

// socket is the network connection under a session. It hides the file descriptor and ignores deadlines, so go-redis
// spends no system call on checking it before each pipeline.
type socket struct {
	net.Conn
	skipped []byte // the name of a command to answer here, as it looks on the wire
	answer  string
	unread  string

	heard        bool
	firstRefusal string // the server's first reply, if that was an error
}

// answerNext makes the socket answer the next write itself, if it is the named command.
func (s *socket) answerNext(command, answer string) {
	s.skipped = fmt.Appendf(nil, "%d\r\n%s\r\n", len(command), command)
	s.answer = answer
}

func (s *socket) Write(data []byte) (int, error) {
	if skipped := s.skipped; skipped != nil {
		s.skipped = nil
		if _, rest, _ := bytes.Cut(data, []byte("$")); bytes.HasPrefix(rest, skipped) {
			s.unread = s.answer
			return len(data), nil
		}
	}
	return s.Conn.Write(data)
}

func (s *socket) Read(buffer []byte) (int, error) {
	if s.unread != "" {
		n := copy(buffer, s.unread)
		s.unread = s.unread[n:]
		return n, nil
	}
	n, err := s.Conn.Read(buffer)
	if !s.heard && n > 0 {
		s.heard = true
		if buffer[0] == '-' {
			s.firstRefusal, _, _ = strings.Cut(string(buffer[1:n]), "\r")
		}
	}
	return n, err
}

func (*socket) SetDeadline(time.Time) error      { return nil }
func (*socket) SetReadDeadline(time.Time) error  { return nil }
func (*socket) SetWriteDeadline(time.Time) error { return nil }

// Close ends reads and writes first, since a TLS connection's own Close writes to the peer and may block.
func (s *socket) Close() error {
	conn := s.Conn
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		_ = secure.NetConn().Close()
	}
	return conn.Close()
}
