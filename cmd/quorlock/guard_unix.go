//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const guardCommand = "__guard"

// guard is a second quorlock process, which kills the command's group if this one is killed or suspended. No system call
// does that for a whole group. It reads lines of "<group> <deadline in Unix ns>".
type guard struct {
	process *exec.Cmd
	orders  io.Writer
}

func startGuard() (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.Command(self, guardCommand)
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals to this process's group
	orders, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &guard{process, orders}, process.Start()
}

func (g *guard) arm(group int, deadline time.Time) {
	// The wall clock may have been set since deadline was computed. If the guard is dead, supervision goes on without it.
	_, _ = fmt.Fprintln(g.orders, group, time.Now().Add(time.Until(deadline)).UnixNano())
}

func (g *guard) dismiss() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait() // group.reap may get there first
}

func platformCommands() []*cobra.Command {
	return []*cobra.Command{{Use: guardCommand, Hidden: true, Run: func(*cobra.Command, []string) { standGuard() }}}
}

// standGuard is the guard's side.
func standGuard() {
	signal.Ignore(forwarded...)
	group, left, err := readOrder()
	// To kill(2), groups 0 and 1 mean much more than one command.
	if err != nil || group <= 1 {
		return
	}
	kill := func() {
		_ = syscall.Kill(-group, syscall.SIGKILL)
		os.Exit(0)
	}
	for timer := time.AfterFunc(left, kill); ; timer.Reset(left) {
		if _, left, err = readOrder(); err != nil {
			kill()
		}
	}
}

// readOrder waits for what arm writes.
func readOrder() (group int, left time.Duration, err error) {
	var deadline int64
	_, err = fmt.Fscanln(os.Stdin, &group, &deadline)
	return group, time.Until(time.Unix(0, deadline)), err
}
