package goredisdriver

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
)

// session is a private go-redis client on one socket, with the settings and hooks of the user's client.
type session struct {
	client *redis.Client
	socket *socket
	user   clientView
	hooks  int // how many of the user's hooks client has
}

// openSession dials. The login happens at the session's first command.
func openSession(ctx context.Context, user *redis.Options, view clientView) (*session, error) {
	if view.closed() {
		return nil, redis.ErrClosed
	}
	dial := redis.DialHook(user.Dialer)
	for _, hook := range slices.Backward(view.hooks()) {
		if wrapped := hook.DialHook(dial); wrapped != nil {
			dial = wrapped
		}
	}
	network, err := dial(ctx, user.Network, user.Addr)
	if err != nil {
		return nil, err
	}

	s := &session{socket: &socket{Conn: network}, user: view}
	if user.Protocol == 2 {
		// Its server may hang up on HELLO. Every server starts in RESP2, and go-redis logs in with AUTH where HELLO fails.
		s.socket.answerNext("hello", "-ERR not sent\r\n")
	}
	var used atomic.Bool
	options := singleUseOptions(user)
	options.Dialer = func(context.Context, string, string) (net.Conn, error) {
		// go-redis must never replace the connection unseen, as it tries to after READONLY or with new streaming credentials.
		// It would log an error and keep trying, so it gets a connection that has hung up.
		if used.Swap(true) {
			dead, peer := net.Pipe()
			_ = peer.Close()
			return dead, nil
		}
		return s.socket, nil
	}
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) (err error) {
		if user.OnConnect != nil {
			err = user.OnConnect(ctx, conn)
		}
		s.socket.answerNext("ping", "+PONG\r\n") // see logIn
		return err
	}
	s.client = redis.NewClient(options)
	s.adoptHooks()
	return s, nil
}

// adoptHooks adds the hooks that the user has added since the last call.
func (s *session) adoptHooks() {
	for _, hook := range s.user.hooks()[s.hooks:] {
		s.client.AddHook(adoptedHook{hook})
		s.hooks++
	}
}

// logIn runs the handshake. Only a command starts it, so it issues a PING that never leaves the process.
func (s *session) logIn(ctx context.Context) error {
	err := s.client.Process(ctx, localPing{redis.NewCmd(ctx, "ping")})
	// go-redis takes this for a server without HELLO, and would report only the hang-up that follows.
	if refusal := s.socket.firstRefusal; strings.Contains(refusal, "max number of clients") {
		return driver.ServerError(refusal)
	}
	return err
}

func (s *session) close() {
	_ = s.socket.Close()
	_ = s.client.Close()
}

type localPing struct{ *redis.Cmd }

// adoptedHook is a hook of the user's on a session, whose dial it has already seen.
type adoptedHook struct{ redis.Hook }

func (adoptedHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h adoptedHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	hooked := h.Hook.ProcessHook(next)
	return func(ctx context.Context, cmd redis.Cmder) error {
		if _, local := cmd.(localPing); local || hooked == nil {
			return next(ctx, cmd)
		}
		return hooked(ctx, cmd)
	}
}
