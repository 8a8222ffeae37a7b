// Package gateway imitates the proxies that stand before hosted and sharded Redis. Unlike package proxy, it reads the
// commands, and a client's connection outlives the server behind it.
package gateway

import (
	"hash/crc32"
	"net"
	"sync"
)

// Options say how a Gateway differs from the server behind it.
type Options struct {
	// NoInfoInScripts refuses INFO to scripts, as Redis Cloud does.
	NoInfoInScripts bool
	// NoRunID takes run_id out of every INFO, as on Kvrocks and Dragonfly.
	NoRunID bool
	// NXSeesOnlyStrings lets SET NX overwrite a key of another type, as Kvrocks does.
	NXSeesOnlyStrings bool
	// Maintenance accepts go-redis's request for maintenance notices. Push sends them.
	Maintenance bool
}

// Gateway is one address in front of one server, or of several shards.
//
// With several it behaves like twemproxy and Envoy: a command goes to the shard of its first key, whatever its other
// keys, hash tags mean nothing, and commands without a key are refused, SUBSCRIBE, INFO and WAIT among them.
type Gateway struct {
	options  Options
	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	shards   []string
	scripts  map[string]string // sources by SHA-1
	sessions map[*session]struct{}
	closed   bool
}

// New returns a Gateway on a free loopback port, in front of the servers at the given addresses.
func New(options Options, shards ...string) (*Gateway, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		options: options, listener: listener, shards: shards,
		scripts: map[string]string{}, sessions: map[*session]struct{}{},
	}
	g.running.Go(g.accept)
	return g, nil
}

// Addr returns the address to connect to.
func (g *Gateway) Addr() string { return g.listener.Addr().String() }

// Shard returns the index of the shard that key belongs to.
func (g *Gateway) Shard(key string) int { return int(crc32.ChecksumIEEE([]byte(key))) % len(g.shards) }

// FailOver sends a shard's commands to addr from now on. Clients keep their connections, and their CLIENT ID.
func (g *Gateway) FailOver(shard int, addr string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shards[shard] = addr
}

// Push sends a RESP3 push, such as "FAILING_OVER", to each client that has asked for notices, before its next reply.
func (g *Gateway) Push(words ...string) {
	push := command(words).encode()
	push[0] = '>'
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := range g.sessions {
		if s.wantsPushes.Load() {
			s.pushes = append(s.pushes, push...)
		}
	}
}

// Close closes the port and all connections.
func (g *Gateway) Close() {
	_ = g.listener.Close()
	g.mu.Lock()
	g.closed = true
	for s := range g.sessions {
		s.hangUp()
	}
	g.mu.Unlock()
	g.running.Wait()
}

func (g *Gateway) accept() {
	for id := 1; ; id++ {
		client, err := g.listener.Accept()
		if err != nil {
			return
		}
		s := newSession(g, id, client)
		g.mu.Lock()
		g.sessions[s] = struct{}{}
		if g.closed {
			s.hangUp()
		}
		g.mu.Unlock()
		g.running.Go(s.serve)
	}
}

func (g *Gateway) sharded() bool { return len(g.shards) > 1 }

func (g *Gateway) target(shard int) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shards[shard]
}
