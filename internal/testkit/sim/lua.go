package sim

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/quorlock/quorlock/driver"
)

// interpreter runs scripts as Redis does. It keeps nothing of a run, so all servers and schedules can take turns on it.
type interpreter struct {
	state   *lua.LState
	hashes  map[string]string         // by source
	scripts map[string]*lua.LFunction // by hash
	command func(name string, args []string) reply
	caught  error // by the script that is running
}

func newInterpreter() *interpreter {
	in := &interpreter{state: lua.NewState(), hashes: map[string]string{}, scripts: map[string]*lua.LFunction{}}
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(*lua.LState) int { return in.call(true) },
		"pcall": func(*lua.LState) int { return in.call(false) },
		"sha1hex": func(state *lua.LState) int {
			state.Push(lua.LString(sha1Hex(state.CheckString(1))))
			return 1
		},
	}))
	in.state.SetGlobal("pcall", in.state.NewFunction(in.protectedCall))
	return in
}

// protectedCall is Lua's pcall, but keeps the error, so that a script cannot hide a mistake.
func (in *interpreter) protectedCall(state *lua.LState) int {
	err := state.PCall(state.GetTop()-1, lua.MultRet, nil)
	if err != nil {
		in.caught = err
		state.Push(raised(err))
	}
	state.Insert(lua.LBool(err == nil), 1)
	return state.GetTop()
}

func raised(err error) lua.LValue {
	var apiError *lua.ApiError
	if !errors.As(err, &apiError) {
		panic(err)
	}
	return apiError.Object
}

// refusal returns an error of a script as a reply. It panics unless a replica has refused a write.
func refusal(err error) reply {
	text := fromLua(raised(err)).Text
	_, rest, ok := strings.Cut(text, readOnly)
	if !ok {
		panic(fmt.Sprint("the script failed: ", text, " ", err))
	}
	return failure(readOnly + rest)
}

func sha1Hex(s string) string {
	sum := sha1.Sum([]byte(s))
	return hex.EncodeToString(sum[:])
}

// load compiles source, the first time that it is seen, and returns its hash.
func (in *interpreter) load(source string) string {
	hash, ok := in.hashes[source]
	if !ok {
		hash = sha1Hex(source)
		in.hashes[source], in.scripts[hash] = hash, must(in.state.LoadString(source))
	}
	return hash
}

// run runs a loaded script, whose commands go to command.
func (in *interpreter) run(hash string, keys, args []string, command func(string, []string) reply) reply {
	in.command, in.caught = command, nil
	in.state.SetGlobal("KEYS", in.list(keys))
	in.state.SetGlobal("ARGV", in.list(args))
	if err := in.state.CallByParam(lua.P{Fn: in.scripts[hash], NRet: 1, Protect: true}); err != nil {
		return refusal(err)
	}
	if in.caught != nil {
		refusal(in.caught)
	}
	defer in.state.Pop(1)
	return fromLua(in.state.Get(-1))
}

func (in *interpreter) list(words []string) *lua.LTable {
	table := in.state.CreateTable(len(words), 0)
	for _, word := range words {
		table.Append(lua.LString(word))
	}
	return table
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
	name := strings.ToLower(words[0])
	result := in.command(name, words[1:])
	value := in.toLua(result)
	switch {
	case result.Kind == driver.Failure && raise:
		in.state.Error(value, 0)
	case result.Kind == driver.String && (name == "set" || name == "type"):
		value = in.field("ok", result.Text) // a status
	}
	in.state.Push(value)
	return 1
}

func (in *interpreter) field(name, text string) lua.LValue {
	table := in.state.CreateTable(0, 1)
	table.RawSetString(name, lua.LString(text))
	return table
}

func (in *interpreter) toLua(r reply) lua.LValue {
	switch r.Kind {
	case driver.Integer:
		return lua.LNumber(r.Int)
	case driver.String:
		return lua.LString(r.Text)
	case driver.Failure:
		return in.field("err", r.Text)
	case driver.Array:
		table := in.state.CreateTable(len(r.Items), 0)
		for _, item := range r.Items {
			table.Append(in.toLua(item))
		}
		return table
	default:
		return lua.LFalse
	}
}

func fromLua(v lua.LValue) reply {
	switch v := v.(type) {
	case lua.LNumber:
		return count(int64(v))
	case lua.LString:
		return text(string(v))
	case *lua.LTable:
		if refusal, ok := v.RawGetString("err").(lua.LString); ok {
			return failure(string(refusal))
		}
		if status, ok := v.RawGetString("ok").(lua.LString); ok {
			return text(string(status))
		}
		values := make([]reply, 0, v.Len())
		for i := 1; v.RawGetInt(i) != lua.LNil; i++ {
			values = append(values, fromLua(v.RawGetInt(i)))
		}
		return array(values...)
	}
	if v == lua.LTrue {
		return count(1)
	}
	return reply{}
}
