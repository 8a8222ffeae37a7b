package main

import (
	"os"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const serversVariable = "QUORLOCK_REDIS"

// deployment is the flags that say where locks are kept.
type deployment struct {
	lists      []string
	prefix     string
	verbatim   bool
	quarantine duration
}

// server is one entry of the list. Its client lasts as long as the program.
type server struct {
	name   string // has no credentials
	client redis.UniversalClient
}

// servers makes a client for each entry of the list.
func (d *deployment) servers() ([]server, error) {
	if err := d.checkText("--prefix", d.prefix); err != nil {
		return nil, err
	}
	list := strings.Join(d.lists, ",")
	if d.lists == nil {
		list = os.Getenv(serversVariable)
	}
	urls, err := splitURLs(list)
	switch {
	case err != nil:
		return nil, exit{exitUsage, err}
	case len(urls) == 0:
		return nil, usagef("no servers: give --redis or set %s", serversVariable)
	case len(urls) == 1 && d.quarantine.given:
		return nil, usagef("--quarantine needs a quorum, and there is one server")
	}
	servers := make([]server, len(urls))
	for i, u := range urls {
		if len(urls) > 1 && strings.HasSuffix(u.Scheme, "+cluster") {
			return nil, usagef("server %d: a cluster cannot be part of a quorum; name its other nodes with ?addr=", i+1)
		}
		if servers[i], err = newServer(*u); err != nil {
			return nil, usagef("server %d: %w", i+1, err)
		}
	}
	return servers, nil
}

// locker returns the Locker for servers: single for one, redlock for several.
func (d *deployment) locker(servers []server, opts ...quorlock.Option) (*quorlock.Locker, error) {
	opts = append(opts, quorlock.WithPrefix(d.prefix))
	if len(servers) == 1 {
		return single.New(servers[0].client, opts...)
	}
	if d.quarantine.given {
		opts = append(opts, redlock.WithQuarantine(d.quarantine.Duration))
	}
	clients := make([]redis.UniversalClient, len(servers))
	for i, s := range servers {
		clients[i] = s.client
	}
	return redlock.New(clients, opts...)
}

// open returns the Locker for all the servers.
func (d *deployment) open(opts ...quorlock.Option) (*quorlock.Locker, error) {
	servers, err := d.servers()
	if err != nil {
		return nil, err
	}
	return d.locker(servers, opts...)
}
