//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// forwarded are the signals that end a wait, and that a running command gets.
var forwarded = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}

// group is a command and its descendants, as far as they stay in its process group.
type group struct {
	exited chan int // receives the command's exit code
	id     int
	guard  *guard
	tty    terminal

	wantsTTY atomic.Bool // the command has been stopped for using the terminal from the background
	crashed  atomic.Bool // a signal ended the command
}

func newGroup() (*group, error) {
	guard, err := startGuard()
	return &group{exited: make(chan int, 1), guard: guard}, err
}

// start runs cmd as the leader of a new process group.
func (g *group) start(cmd *exec.Cmd, signals chan<- os.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	bindToParent(cmd.SysProcAttr)
	g.tty.open(cmd.SysProcAttr)
	signal.Notify(signals, syscall.SIGWINCH)
	err := cmd.Start()
	// Renewal must go on, whatever happens to the terminal or the streams. Any earlier, the command would inherit this.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGPIPE)
	if err != nil {
		return err
	}
	g.id = cmd.Process.Pid
	go g.reap()
	return nil
}

// reap follows the command, which Cmd.Wait could not see stop, and collects the orphans that this process adopts.
func (g *group) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid != g.id:
		case status.Exited():
			g.exited <- status.ExitStatus()
		case status.Signaled():
			g.crashed.Store(true)
			g.exited <- exitSignal + int(status.Signal())
		case status.StopSignal() == syscall.SIGTSTP:
			g.send(syscall.SIGCONT) // a suspended command would keep the whole fleet waiting
		case status.StopSignal() == syscall.SIGTTIN || status.StopSignal() == syscall.SIGTTOU:
			g.wantsTTY.Store(true)
		}
	}
}

// tend gives the terminal to a command that has asked for it, as soon as it is ours to give.
func (g *group) tend() {
	if g.wantsTTY.Load() && g.tty.lend(g.id) {
		g.wantsTTY.Store(false)
		g.send(syscall.SIGCONT)
	}
}

func (g *group) send(sig syscall.Signal) { _ = syscall.Kill(-g.id, sig) } // the group may have ended

// signal also continues the group, as a stopped process would not act on sig.
func (g *group) signal(sig os.Signal) {
	if g.send(sig.(syscall.Signal)); sig != syscall.SIGWINCH {
		g.send(syscall.SIGCONT)
	}
}

func (g *group) terminate()  { g.signal(syscall.SIGTERM) }
func (g *group) kill()       { g.send(syscall.SIGKILL) }
func (g *group) empty() bool { return groupGone(g.id) }

// killAt has the group killed at deadline, or when this process dies, unless it is called again first.
func (g *group) killAt(deadline time.Time) { g.guard.arm(g.id, deadline) }

// close dismisses the guard, and takes the terminal back.
func (g *group) close() {
	g.guard.dismiss()
	g.tty.close(g.id, g.crashed.Load())
}

func groupGone(id int) bool { return errors.Is(syscall.Kill(-id, 0), syscall.ESRCH) }
