package goredisdriver

import (
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// This file holds all that depends on the private parts of go-redis, which has no way to ask a client for its hooks, for
// whether it is closed, or for the client of a cluster's node. It changes no field, and checks the name and type of each
// one that it reads. Where a version of go-redis differs, the driver falls back on the public API and borrows
// connections: that is slower, but never skips a hook.

// clientView reads a client's current state. Both functions are cheap enough to call for every pipeline.
type clientView struct {
	hooks  func() []redis.Hook // only ever grows
	closed func() bool
}

func viewOf(client *redis.Client) (view clientView, ok bool) {
	value := reflect.ValueOf(client)
	view = clientView{hooks: hooksReader(field(value, "hooksMixin")), closed: closedReader(field(value, "connPool"))}
	return view, view.hooks != nil && view.closed != nil
}

var hooksType = reflect.TypeFor[[]redis.Hook]()

func hooksReader(mixin reflect.Value) func() []redis.Hook {
	// Older versions keep the list in place.
	if list := field(mixin, "slice"); list.IsValid() && list.Type() == hooksType {
		hooks := (*[]redis.Hook)(list.Addr().UnsafePointer())
		return func() []redis.Hook { return *hooks }
	}
	// Newer ones swap an atomic pointer to a struct that has it.
	state := field(mixin, "state")
	pointer := field(state, "v")
	if !pointer.IsValid() || pointer.Kind() != reflect.UnsafePointer {
		return nil
	}
	load, ok := state.Type().MethodByName("Load")
	if !ok || load.Type.NumOut() != 1 || load.Type.Out(0).Kind() != reflect.Pointer {
		return nil
	}
	target := load.Type.Out(0).Elem()
	if target.Kind() != reflect.Struct {
		return nil
	}
	list, ok := target.FieldByName("slice")
	if !ok || list.Type != hooksType || len(list.Index) != 1 {
		return nil
	}
	current := (*unsafe.Pointer)(pointer.Addr().UnsafePointer())
	return func() []redis.Hook { return *(*[]redis.Hook)(unsafe.Add(atomic.LoadPointer(current), list.Offset)) }
}

func closedReader(pool reflect.Value) func() bool {
	flag := field(pool, "_closed")
	if !flag.IsValid() || flag.Kind() != reflect.Uint32 && flag.Type() != reflect.TypeFor[atomic.Uint32]() {
		return nil
	}
	closed := (*atomic.Uint32)(flag.Addr().UnsafePointer())
	return func() bool { return closed.Load() != 0 }
}

// nodeFinder returns a function that gives the cluster's own client for an address without I/O, or nil.
func nodeFinder(cluster *redis.ClusterClient) func(addr string) (*redis.Client, error) {
	nodes := field(reflect.ValueOf(cluster), "nodes")
	if !nodes.IsValid() {
		return nil
	}
	get := nodes.MethodByName("GetOrCreate")
	if !get.IsValid() {
		return nil
	}
	signature := get.Type()
	if signature.NumIn() != 1 || signature.In(0) != reflect.TypeFor[string]() ||
		signature.NumOut() != 2 || signature.Out(0).Kind() != reflect.Pointer || signature.Out(1) != reflect.TypeFor[error]() {
		return nil
	}
	if client := field(reflect.New(signature.Out(0).Elem()), "Client"); !client.IsValid() || client.Type() != reflect.TypeFor[*redis.Client]() {
		return nil
	}
	return func(addr string) (*redis.Client, error) {
		results := get.Call([]reflect.Value{reflect.ValueOf(addr)})
		if err, failed := results[1].Interface().(error); failed {
			return nil, err
		}
		return field(results[0], "Client").Interface().(*redis.Client), nil
	}
}

// field returns the named field of the struct that value is or points to. It is not valid if there is none.
func field(value reflect.Value, name string) reflect.Value {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct || !value.CanAddr() {
		return reflect.Value{}
	}
	description, ok := value.Type().FieldByName(name)
	if !ok {
		return reflect.Value{}
	}
	found, err := value.FieldByIndexErr(description.Index)
	if err != nil {
		return reflect.Value{}
	}
	return reflect.NewAt(found.Type(), found.Addr().UnsafePointer()).Elem()
}
