package gateway

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
)

// shim goes before a script, and gives it a redis table that runs the Lua in %s before each command. It is one line, so
// that errors keep their line numbers.
const shim = `local real = redis ` +
	`local function shim(run) return function(name, ...) local args = { ... } %s return run(name, ...) end end ` +
	`local redis = setmetatable({ call = shim(real.call), pcall = shim(real.pcall) }, { __index = real }) `

const (
	refusedInfo   = `if name == 'INFO' then return run('command-not-allowed-from-scripts') end`
	anonymousInfo = `if name == 'INFO' then return (string.gsub(run(name, ...), '\nrun_id:', '\nhidden:')) end`
	overwritingNX = `if name == 'SET' and args[3] == 'NX' and run('TYPE', args[1]).ok ~= 'string' then run('DEL', args[1]) end`
)

func (o Options) quirks() (lua []string) {
	if o.NoInfoInScripts {
		lua = append(lua, refusedInfo)
	}
	if o.NoRunID {
		lua = append(lua, anonymousInfo)
	}
	if o.NXSeesOnlyStrings {
		lua = append(lua, overwritingNX)
	}
	return lua
}

// rewrite returns c as the server is to run it, and false for a script that the Gateway has not seen.
func (g *Gateway) rewrite(c command) (command, bool) {
	if g.options.NXSeesOnlyStrings && c[0] == "set" && len(c) == 6 && c[3] == "nx" {
		c = command{"eval", `return redis.call('SET', KEYS[1], ARGV[1], 'NX', ARGV[2], ARGV[3])`, "1", c[1], c[2], c[4], c[5]}
	}
	quirks := g.options.quirks()
	if len(quirks) == 0 || c[0] != "eval" && c[0] != "evalsha" || len(c) < 2 {
		return c, true
	}
	source, known := g.source(c)
	return slices.Concat(command{"eval", fmt.Sprintf(shim, strings.Join(quirks, " ")) + source}, c[2:]), known
}

func (g *Gateway) source(c command) (source string, known bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sha := c[1]
	if c[0] == "eval" {
		sha = fmt.Sprintf("%x", sha1.Sum([]byte(c[1])))
		g.scripts[sha] = c[1]
	}
	source, known = g.scripts[sha]
	return source, known
}
