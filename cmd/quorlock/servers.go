package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/redlock"
	"github.com/quorlock/quorlock/single"
)

const serversVariable = "QUORLOCK_REDIS"

// deployment is the flags that say where locks are kept.
type deployment struct {
	lists      []string
	prefix     string
	quarantine duration
}

// server is one entry of the list. Its client lasts as long as the program.
type server struct {
	name   string // has no credentials
	client redis.UniversalClient
}

// servers makes a client for each entry of the list.
func (d *deployment) servers() ([]server, error) {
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

// splitURLs reads the list. An unescaped character in a password can make its pieces look like a host, a path or the
// next entry, which later errors would show. So this refuses all such lists, and its own errors quote nothing.
func splitURLs(list string) ([]*url.URL, error) {
	var urls []*url.URL
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		afterPassword := len(urls) > 0 && urls[len(urls)-1].Query().Has("password")
		u, err := parseEntry(entry, afterPassword)
		if err != nil {
			if strings.Contains(list, "@") || afterPassword {
				err = fmt.Errorf("%w (in a password, percent-encode punctuation: a comma is %%2C)", err)
			}
			return nil, fmt.Errorf("server %d: %w", len(urls)+1, err)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

func parseEntry(entry string, afterPassword bool) (*url.URL, error) {
	bare := !strings.Contains(entry, "://")
	if bare {
		entry = "redis://" + entry
	}
	u, err := url.Parse(entry)
	switch {
	case strings.ContainsFunc(entry, unicode.IsSpace):
		return nil, errors.New("it contains a space; separate servers with commas")
	case err != nil:
		return nil, errors.New("it is not a valid URL or host:port")
	case bare && (afterPassword || u.Port() == "" || strings.ContainsAny(entry[len("redis://"):], "@/?")):
		return nil, errors.New("write host:port, or a URL that starts with redis://")
	case strings.Contains(entry, "#") || strings.Contains(u.RawQuery, "@") || strings.Contains(cmp.Or(u.RawPath, u.Path), "@"):
		return nil, errors.New("it has a stray # or @")
	case u.Scheme != "unix" && u.Hostname() == "":
		return nil, errors.New("it has no host")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("its port is not from 1 to 65535")
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errors.New("its options are not a valid query")
	}
	return u, nil
}

// newServer makes the client that u's scheme asks for.
//
// The process may last only milliseconds, so its clients skip the optional round trips of the handshake. They dial once:
// the Locker tries again by itself, and go-redis's retries would add 400 ms to every run while one node is down.
func newServer(u url.URL) (_ server, err error) {
	defer func() {
		if r := recover(); r != nil { // how go-redis refuses an option that is out of range
			err = optionError(u, fmt.Errorf("%v", r))
		}
	}()
	noNotifications := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	scheme := u.Scheme
	u.Scheme, _, _ = strings.Cut(scheme, "+")
	switch scheme {
	case "redis", "rediss", "unix":
		o, err := redis.ParseURL(u.String())
		if err != nil {
			return server{}, optionError(u, err)
		}
		o.DialerRetries, o.DisableIdentity, o.ContextTimeoutEnabled = cmp.Or(o.DialerRetries, 1), true, true
		o.MaintNotificationsConfig = noNotifications
		return server{o.Addr, redis.NewClient(o)}, nil

	case "redis+sentinel", "rediss+sentinel":
		o, err := redis.ParseFailoverURL(u.String())
		switch {
		case err != nil:
			return server{}, optionError(u, err)
		case o.MasterName == "":
			return server{}, errors.New("a Sentinel URL needs ?master_name=NAME")
		case o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly:
			return server{}, errors.New("locks need the master: remove replica_only, route_by_latency and route_randomly")
		}
		o.DialerRetries, o.DisableIdentity, o.ContextTimeoutEnabled = cmp.Or(o.DialerRetries, 1), true, true
		return server{o.MasterName + " via " + o.SentinelAddrs[0], redis.NewFailoverClient(o)}, nil

	case "redis+cluster", "rediss+cluster":
		o, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return server{}, optionError(u, err)
		}
		o.DialerRetries, o.DisableIdentity, o.ContextTimeoutEnabled = cmp.Or(o.DialerRetries, 1), true, true
		o.MaintNotificationsConfig = noNotifications
		return server{"cluster via " + o.Addrs[0], redis.NewClusterClient(o)}, nil
	}
	return server{}, errors.New("the scheme is not redis, rediss or unix, nor redis or rediss with +sentinel or +cluster")
}

// optionError hides go-redis's complaint where the option that it quotes may be part of a password.
func optionError(u url.URL, err error) error {
	if strings.Contains(strings.ToLower(u.Path+u.RawQuery), "password") {
		return errors.New("its database or an option is not valid (password= is for Sentinel only, and & in it is %26)")
	}
	return errors.New(strings.TrimPrefix(err.Error(), "redis: "))
}
