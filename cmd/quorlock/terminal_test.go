//go:build unix

package main

import (
	"fmt"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// terminal runs a shell script on a new terminal. The process's stdin is the keyboard, and its stdout the screen.
func (c cli) terminal(script string) *process {
	p := &process{t: c.t, cmd: c.command("sh", "-c", script)}
	keyboard, err := pty.Start(p.cmd)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = keyboard.Close() })
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }()
	p.stdin = keyboard
	return p.watch()
}

const prompt = `sh -c 'echo ready; read x; echo "command read $x"'`

func TestCommandReadsTheTerminalAndGivesItBack(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"directly":          `quorlock run job -- ` + prompt,
		"in a pipeline":     `quorlock run job -- ` + prompt + ` | cat`,
		"through /dev/tty":  `quorlock run job -- sh -c 'echo ready; read x </dev/tty; echo "command read $x"' </dev/null`,
		"after a fg":        `set -m; quorlock run job -- ` + prompt + ` & read x; fg`,
		"in spite of ^Z":    `set -m; quorlock run job -- ` + prompt,
		"after a bad start": `cd "$DIR"; printf '\0' >bad; chmod +x bad; quorlock run job -- ./bad; ` + prompt,
	} {
		t.Run(name, func(t *testing.T) {
			_, c := onOne(t)
			p := c.terminal(fmt.Sprintf(`DIR=%q; %s; read x; echo "shell read $x"`, t.TempDir(), script))
			p.stdout.await(t, "ready\r")
			fmt.Fprint(p.stdin, map[string]string{"after a fg": "\n", "in spite of ^Z": "\x1a"}[name], "one\n")
			p.stdout.await(t, "command read one")
			fmt.Fprintln(p.stdin, "two")
			p.stdout.await(t, "shell read two")
		})
	}
}

func TestPagerKeepsTheTerminal(t *testing.T) {
	_, c := onOne(t)
	p := c.terminal(`quorlock run job -- yes | { read x; echo ready; read x </dev/tty; echo "pager read $x"; }`)
	p.stdout.await(t, "ready")
	fmt.Fprintln(p.stdin, "q")
	p.stdout.await(t, "pager read q")
	p.exits(0)
}

func TestCtrlCEndsTheCommandAndReleases(t *testing.T) {
	fleet, c := onOne(t)
	for _, redirect := range []string{"", "</dev/null"} {
		p := c.terminal(`exec quorlock run job -- sh -c 'echo ready; exec sleep 100' ` + redirect)
		p.stdout.await(t, "ready")
		fmt.Fprint(p.stdin, "\x03")
		p.exits(128 + 2)
		assert.Empty(t, fleet.Keys(""))
	}
}

func TestKilledCommandLeavesTheTerminalUsable(t *testing.T) {
	_, c := onOne(t)
	c.terminal(`before=$(stty -g); quorlock run job -- sh -c 'stty raw -echo; kill -KILL $$'; [ "$before" = "$(stty -g)" ]`).exits(0)
}

func TestWaitOnATerminalNamesTheHolder(t *testing.T) {
	_, c := onOne(t)
	holder := c.hold("--holder", "web-1\x1b[2J")
	p := c.terminal(`quorlock run job -- echo ran`)
	p.stdout.await(t, `waiting for "job", held by "web-1\\x1b\[2J"`)
	holder.finish()
	p.exits(0).stdout.await(t, "ran")
}
