package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const sentinelPort = "26379"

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
	if err := checkDatabase(u); err != nil {
		return server{}, err
	}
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
		u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), sentinelPort))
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

// checkDatabase refuses each database number that go-redis would ignore. The lock would be in another database than its
// other users', and exclude none of them.
func checkDatabase(u url.URL) error {
	numbers := u.Query()["db"]
	if path := strings.Trim(u.Path, "/"); path != "" && u.Scheme != "unix" {
		numbers = append(numbers, path)
	}
	for _, text := range numbers {
		switch number, err := strconv.Atoi(text); {
		case err != nil || number < 0:
			return errors.New("its database is not a number from 0 up")
		case number > 0 && strings.HasSuffix(u.Scheme, "+cluster"):
			return errors.New("a cluster has only database 0: remove the number, and keep locks apart with --prefix")
		case text != numbers[0]:
			return errors.New("it names two databases")
		}
	}
	return nil
}

// optionError hides go-redis's complaint where the option that it quotes may be part of a password.
func optionError(u url.URL, err error) error {
	if strings.Contains(strings.ToLower(u.Path+u.RawQuery), "password") {
		return errors.New("its database or an option is not valid (password= is for Sentinel only, and & in it is %26)")
	}
	return errors.New(strings.TrimPrefix(err.Error(), "redis: "))
}
