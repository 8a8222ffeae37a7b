// Package goredisdriver connects quorlock to Redis through go-redis. single.New and redlock.New use it.
//
// It opens connections of its own, outside the client's pools, with the client's dialer, TLS, credentials, database,
// protocol, name, OnConnect and hooks. The client's timeouts, retries and Limiter do not apply to them. On a
// ClusterClient the hooks are those of each node, as added with OnNewNode.
//
// With Protocol 2 it sends no HELLO, so that it works through a proxy that hangs up on it, such as twemproxy.
//
// A client that hides its *redis.Client, such as an AutoPipeliner, works too, but on connections borrowed from its pool.
package goredisdriver

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
)

// New returns the node that client reaches: a [driver.Cluster] for a ClusterClient. It does no I/O, and the client stays
// the caller's to close.
func New(client redis.UniversalClient) (driver.Node, error) {
	value := reflect.ValueOf(client)
	if !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("the client is nil")
	}
	// By name, as older versions of go-redis have no MultiDBClient.
	if name := value.Type().String(); name == "*redis.Ring" || name == "*redis.MultiDBClient" {
		return nil, fmt.Errorf("a %s moves keys between servers, which would admit a second holder", name)
	}
	switch c := client.(type) {
	case *redis.ClusterClient:
		return newCluster(c)
	case sharded:
		return nil, fmt.Errorf("a %T hides a ClusterClient or a Ring: pass the ClusterClient itself", client)
	}
	plain := unwrap(client)
	if plain == nil {
		return &borrowed{client: client, addr: "wrapped client"}, nil
	}
	if err := checkAddrs(plain.Options().Addr); err != nil {
		return nil, err
	}
	return newServer(plain), nil
}

// sharded matches a type that embeds a ClusterClient or a Ring.
type sharded interface {
	ForEachShard(context.Context, func(context.Context, *redis.Client) error) error
}

// unwrap returns the *redis.Client that client is or embeds, or nil.
func unwrap(client redis.UniversalClient) *redis.Client {
	if plain, ok := client.(*redis.Client); ok {
		return plain
	}
	wrapper, ok := client.(interface{ Options() *redis.Options })
	value := reflect.Indirect(reflect.ValueOf(client))
	if !ok || value.Kind() != reflect.Struct {
		return nil
	}
	field := value.FieldByName("Client")
	if !field.IsValid() || !field.CanInterface() {
		return nil
	}
	if plain, _ := field.Interface().(*redis.Client); plain != nil && plain.Options() == wrapper.Options() {
		return plain
	}
	return nil
}

// checkAddrs refuses a URL given as an address, since errors name addresses and a URL may hold a password.
func checkAddrs(addrs ...string) error {
	for _, addr := range addrs {
		if strings.Contains(addr, "://") {
			return errors.New("the client's address is a URL: use redis.ParseURL")
		}
	}
	return nil
}
