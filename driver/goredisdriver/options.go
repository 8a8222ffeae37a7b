package goredisdriver

import (
	"reflect"

	"github.com/redis/go-redis/v9"
)

// inherited lists the user's options that say who connects, and to what. Options are reached by name, so that those of
// a newer go-redis apply although this package also compiles with an older one.
var inherited = []string{
	"Network", "Addr", "NodeAddress", "DB", "ClientName", "OTelRecorder",
	"Username", "Password", "AuthEmptyPassword",
	"CredentialsProvider", "CredentialsProviderContext", "StreamingCredentialsProvider",
}

// singleUseOptions returns options for a client that has one connection, and does nothing on its own: no retry, no
// timeout, no cache, and no move to another server.
func singleUseOptions(user *redis.Options) *redis.Options {
	const never, noDeadline = -1, -2
	options := &redis.Options{
		Protocol:        2, // with 3, go-redis looks for a notification before each reply
		PoolSize:        1,
		MaxRetries:      never,
		ConnMaxIdleTime: never,
		ReadTimeout:     noDeadline,
		WriteTimeout:    noDeadline,
		DisableIdentity: true, // saves a round trip
	}
	from, to := reflect.ValueOf(user).Elem(), reflect.ValueOf(options).Elem()
	for _, name := range inherited {
		if option := to.FieldByName(name); option.IsValid() {
			option.Set(from.FieldByName(name))
		}
	}
	if size := to.FieldByName("PipelinePoolSize"); size.IsValid() {
		size.SetInt(never)
	}
	if notifications := to.FieldByName("MaintNotificationsConfig"); notifications.IsValid() {
		notifications.Set(reflect.New(notifications.Type().Elem()))
		notifications.Elem().FieldByName("Mode").SetString("disabled")
	}
	return options
}
