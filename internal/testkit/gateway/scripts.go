package gateway

import (
	"crypto/sha1"
	"fmt"
	"slices"
)

// infoShim goes before a script, and gives it a redis table whose INFO is the Lua expression in %s. It is one line, so
// that errors keep their line numbers.
const infoShim = `local real = redis ` +
	`local function shim(run) return function(name, ...) ` +
	`if string.lower(name) == 'info' then return %s end return run(name, ...) end end ` +
	`local redis = setmetatable({ call = shim(real.call), pcall = shim(real.pcall) }, { __index = real }) `

const (
	refusedInfo   = `run('command-not-allowed-from-scripts')`
	anonymousInfo = `(string.gsub(run(name, ...), '\nrun_id:', '\nhidden:'))`
)

// rewrite returns c as the server is to run it, and false for a script that the Gateway has not seen.
func (g *Gateway) rewrite(c command) (command, bool) {
	var info string
	switch {
	case c[0] != "eval" && c[0] != "evalsha" || len(c) < 2:
		return c, true
	case g.options.NoInfoInScripts:
		info = refusedInfo
	case g.options.NoRunID:
		info = anonymousInfo
	default:
		return c, true
	}
	source, known := g.source(c)
	return slices.Concat(command{"eval", fmt.Sprintf(infoShim, info) + source}, c[2:]), known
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
