package main

import (
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const serversVariable = "QUORLOCK_REDIS"

// deployment is the flags that say where and how locks are kept. Every command has them.
type deployment struct {
	lists         []string
	prefix        string
	verbatim      bool
	quarantine    duration
	replicaAcks   number
	allowEviction bool
}

func (d *deployment) addFlags(flags *pflag.FlagSet) {
	// The variable is not the flag's default, which help would print.
	flags.StringArrayVar(&d.lists, "redis", nil, "the servers' `URLS` (default $"+serversVariable+")")
	flags.StringVar(&d.prefix, "prefix", "", "`TEXT` that starts every key and channel")
	flags.BoolVar(&d.verbatim, "verbatim", false, "accept a name or prefix with stray spaces, quotes or line ends")
	flags.Var(&d.quarantine, "quarantine", "how long a server that lost its data is distrusted; the same for all users (default 10s)")
	flags.Var(&d.replicaAcks, "replica-acks", "how many replicas of a single server must confirm a lock (default: found out)")
	flags.BoolVar(&d.allowEviction, "allow-eviction", false, "accept a server that may evict a held lock")
}

// server is one entry of the list. Its client lasts as long as the program.
type server struct {
	name   string // has no credentials
	client redis.UniversalClient
}

func (s server) isCluster() bool {
	_, is := s.client.(*redis.ClusterClient)
	return is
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
	case len(urls) > 1 && d.replicaAcks.given:
		return nil, usagef("--replica-acks is for one server, and there are %d: a quorum does not wait for replicas", len(urls))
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
	opts = append(opts, quorlock.WithPrefix(d.prefix), quorlock.WithEvictionAllowed(d.allowEviction))
	if len(servers) == 1 {
		if d.quarantine.given {
			opts = append(opts, single.WithQuarantine(d.quarantine.Duration))
		}
		if d.replicaAcks.given {
			opts = append(opts, single.WithReplicaAcks(d.replicaAcks.value))
		}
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
