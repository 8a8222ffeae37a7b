package sim

import (
	"strings"

	"github.com/redis/go-redis/v9"
	lua "github.com/yuin/gopher-lua"
)

// interpreter runs scripts as Redis does. It keeps nothing of a run, so all servers and schedules can take turns on it.
type interpreter struct {
	state   *lua.LState
	hashes  map[string]string         // by source
	scripts map[string]*lua.LFunction // by hash
	command func(name string, args []string) reply
}

func newInterpreter() *interpreter {
	in := &interpreter{state: lua.NewState(), hashes: map[string]string{}, scripts: map[string]*lua.LFunction{}}
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(*lua.LState) int { return in.call(true) },
		"pcall": func(*lua.LState) int { return in.call(false) },
	}))
	return in
}

// load compiles source, the first time that it is seen, and returns its hash.
func (in *interpreter) load(source string) string {
	hash, ok := in.hashes[source]
	if !ok {
		hash = redis.NewScript(source).Hash()
		in.hashes[source], in.scripts[hash] = hash, must(in.state.LoadString(source))
	}
	return hash
}

// run runs a loaded script, whose commands go to command.
func (in *interpreter) run(hash string, keys, args []string, command func(string, []string) reply) reply {
	in.command = command
	in.state.SetGlobal("KEYS", list(in, keys))
	in.state.SetGlobal("ARGV", list(in, args))
	if err := in.state.CallByParam(lua.P{Fn: in.scripts[hash], NRet: 1, Protect: true}); err != nil {
		panic(err)
	}
	defer in.state.Pop(1)
	return fromLua(in.state.Get(-1))
}

func (in *interpreter) call(raise bool) int {
	words := make([]string, in.state.GetTop())
	for i := range words {
		if n, ok := in.state.Get(i + 1).(lua.LNumber); ok {
			words[i] = decimal(float64(n))
		} else {
			words[i] = in.state.CheckString(i + 1)
		}
	}
	result := in.command(strings.ToUpper(words[0]), words[1:])
	if _, failed := result.(redisError); failed && raise {
		in.state.Error(in.toLua(result), 0)
	}
	in.state.Push(in.toLua(result))
	return 1
}

func (in *interpreter) toLua(r reply) lua.LValue {
	field := func(name, text string) lua.LValue {
		table := in.state.CreateTable(0, 1)
		table.RawSetString(name, lua.LString(text))
		return table
	}
	switch r := r.(type) {
	case int64:
		return lua.LNumber(r)
	case string:
		return lua.LString(r)
	case status:
		return field("ok", string(r))
	case redisError:
		return field("err", string(r))
	case []reply:
		return list(in, r)
	}
	return lua.LFalse
}

func list[T reply](in *interpreter, values []T) *lua.LTable {
	table := in.state.CreateTable(len(values), 0)
	for _, v := range values {
		table.Append(in.toLua(v))
	}
	return table
}

func fromLua(v lua.LValue) reply {
	switch v := v.(type) {
	case lua.LNumber:
		return int64(v)
	case lua.LString:
		return string(v)
	case *lua.LTable:
		values := make([]reply, 0, v.Len())
		for i := 1; v.RawGetInt(i) != lua.LNil; i++ {
			values = append(values, fromLua(v.RawGetInt(i)))
		}
		return values
	}
	panic("the script returned a " + v.Type().String())
}
