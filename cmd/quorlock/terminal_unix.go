//go:build unix

package main

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal lends the controlling terminal to the command's group, as only the foreground group may read it.
type terminal struct {
	file  *os.File // nil if there is none
	lent  bool
	modes *term.State // from before it was lent
}

// open has an interactive command start in the foreground. With a redirected stream, the terminal may be in use by the
// rest of a pipeline, such as a pager, so the command gets it only when it tries to use it.
func (t *terminal) open(attr *syscall.SysProcAttr) {
	t.file, _ = os.Open("/dev/tty")
	if t.ours() && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout) {
		t.remember()
		attr.Foreground, attr.Ctty = true, t.fd()
	}
}

// lend puts group in the foreground, if this process is there.
func (t *terminal) lend(group int) bool {
	if !t.ours() {
		return false
	}
	t.remember()
	return t.setForeground(group)
}

// close takes the terminal back from group. With reset, it undoes the modes that the command had no chance to undo.
func (t *terminal) close(group int, reset bool) {
	if !t.lent {
		return
	}
	// A living group other than the command's is a shell that has taken the terminal meanwhile.
	if now := t.foreground(); now == group || groupGone(now) {
		if t.setForeground(ownGroup()) && reset && t.modes != nil {
			_ = term.Restore(t.fd(), t.modes)
		}
	}
}

func (t *terminal) remember() {
	t.lent = true
	t.modes, _ = term.GetState(t.fd())
}

func (t *terminal) fd() int    { return int(t.file.Fd()) }
func (t *terminal) ours() bool { return t.file != nil && t.foreground() == ownGroup() }

// foreground returns 0 if the terminal has hung up.
func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetInt(t.fd(), unix.TIOCGPGRP)
	return group
}

func (t *terminal) setForeground(group int) bool {
	return unix.IoctlSetPointerInt(t.fd(), unix.TIOCSPGRP, group) == nil
}

func ownGroup() int {
	group, _ := unix.Getpgid(0)
	return group
}
