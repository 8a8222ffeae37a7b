package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const serverPort, sentinelPort = "6379", "26379"

// tuning matches go-redis's options for pools, buffers, retries and timeouts. A URL shared with an application may have
// them, but they do not apply to the Locker's own connections.
var tuning = regexp.MustCompile(`^(pool_(size|timeout|fifo)|pipeline_(pool_size|min_idle_conns)|(pipeline_)?(read|write)_buffer_size|` +
	`(min|max)_(idle_conns|retry_backoff)|max_(active_conns|concurrent_dials|conn_age|retries|redirects)|` +
	`conn_max_(idle_time|lifetime|lifetime_jitter|lifetime_reap_interval)|(read|write|idle|dialer_retry)_timeout|` +
	`dialer_retries|context_timeout_enabled|disable_identity|identity_suffix|failing_timeout_seconds|` +
	`route_by_latency_tolerance|use_disconnected_replicas|unstable_resp3)$`)

// query is the options of a URL that have not been used yet.
type query struct {
	url.Values
	err error
}

func (q *query) take(name string) []string {
	values := q.Values[name]
	q.Del(name)
	return values
}

func (q *query) text(name string) string {
	values := q.take(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func (q *query) flag(name string) bool {
	on, err := strconv.ParseBool(cmp.Or(q.text(name), "false"))
	if err != nil {
		q.err = fmt.Errorf("%s is neither true nor false", name)
	}
	return on
}

// moreAddrs returns the further Sentinels or cluster nodes.
func (q *query) moreAddrs() []string {
	addrs := q.take("addr")
	for _, addr := range addrs {
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
			q.err = errors.New("an addr option is not host:port")
		}
	}
	return addrs
}

// parse leaves the address, the login, TLS and the remaining options to go-redis, which refuses unknown ones.
func (q *query) parse(u url.URL) (*redis.Options, error) {
	skipVerify := q.flag("skip_verify")
	maps.DeleteFunc(q.Values, func(name string, _ []string) bool { return tuning.MatchString(name) })
	plain := u
	plain.Scheme, _, _ = strings.Cut(u.Scheme, "+")
	if u.Scheme != "unix" {
		// Older versions of go-redis mangle an IPv6 address without a port.
		plain.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), serverPort))
	}
	plain.RawQuery = q.Encode()
	o, err := redis.ParseURL(plain.String())
	if err = cmp.Or(q.err, err); err != nil {
		return nil, optionError(u, err)
	}
	o.Protocol = cmp.Or(o.Protocol, 2) // needs no HELLO, on which a proxy may hang up
	if o.TLSConfig != nil {
		o.TLSConfig.InsecureSkipVerify = skipVerify
	}
	return o, nil
}

// newServer makes the client that u's scheme asks for.
func newServer(u url.URL) (server, error) {
	if err := checkDatabase(u); err != nil {
		return server{}, err
	}
	q := &query{Values: u.Query()}
	switch u.Scheme {
	case "redis", "rediss", "unix":
		o, err := q.parse(u)
		if err != nil {
			return server{}, err
		}
		return server{o.Addr, redis.NewClient(o)}, nil
	case "redis+sentinel", "rediss+sentinel":
		return newSentinelServer(u, q)
	case "redis+cluster", "rediss+cluster":
		return newClusterServer(u, q)
	}
	return server{}, errors.New("the scheme is not redis, rediss or unix, nor redis or rediss with +sentinel or +cluster")
}

func newSentinelServer(u url.URL, q *query) (server, error) {
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), sentinelPort))
	master, username, password, more := q.text("master_name"), q.text("username"), q.text("password"), q.moreAddrs()
	replicas := []bool{q.flag("replica_only"), q.flag("route_by_latency"), q.flag("route_randomly")}
	o, err := q.parse(u)
	switch {
	case err != nil:
		return server{}, err
	case master == "":
		return server{}, errors.New("a Sentinel URL needs ?master_name=NAME")
	case slices.Contains(replicas, true):
		return server{}, errors.New("locks need the master: remove replica_only, route_by_latency and route_randomly")
	}
	return server{master + " via " + o.Addr, redis.NewFailoverClient(&redis.FailoverOptions{
		SentinelAddrs: append([]string{o.Addr}, more...), SentinelUsername: o.Username, SentinelPassword: o.Password,
		MasterName: master, Username: username, Password: password, DB: o.DB,
		ClientName: o.ClientName, Protocol: o.Protocol, DialTimeout: o.DialTimeout, TLSConfig: o.TLSConfig,
	})}, nil
}

func newClusterServer(u url.URL, q *query) (server, error) {
	more, verifyEachHost := q.moreAddrs(), q.flag("tls_verify_node_host")
	for _, readsFromReplicas := range []string{"read_only", "route_by_latency", "route_randomly"} {
		q.Del(readsFromReplicas) // locks always go to the masters
	}
	o, err := q.parse(u)
	if err != nil {
		return server{}, err
	}
	if verifyEachHost && o.TLSConfig != nil {
		o.TLSConfig.ServerName = ""
	}
	return server{"cluster via " + o.Addr, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: append([]string{o.Addr}, more...), Username: o.Username, Password: o.Password,
		ClientName: o.ClientName, Protocol: o.Protocol, DialTimeout: o.DialTimeout, TLSConfig: o.TLSConfig,
	})}, nil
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

// quietLog silences go-redis, which logs each step of finding Sentinel's master.
type quietLog struct{}

func (quietLog) Printf(context.Context, string, ...any) {}

func silenceClients() { redis.SetLogger(quietLog{}) }
