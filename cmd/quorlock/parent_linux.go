package main

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent makes the command die with this process even if the guard dies too. It also adopts the command's orphans:
// in a container whose first process collects none, their zombies would keep the group from ever being empty.
func bindToParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}
