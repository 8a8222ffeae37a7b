package main

import (
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"github.com/spf13/cobra"
	"golang.org/x/sys/windows"
)

// forwarded are the signals that end a wait, and that a running command gets as Ctrl-Break.
var forwarded = []os.Signal{syscall.SIGINT, syscall.SIGTERM}

func platformCommands() []*cobra.Command { return nil }

// group is a command and its descendants: a job object, which Windows kills when this process ends.
type group struct {
	exited chan int // receives the command's exit code
	id     uint32
	job    windows.Handle
}

func newGroup() (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return &group{exited: make(chan int, 1), job: job}, err
}

// start runs cmd in the job, and in a console process group that Ctrl-Break can be sent to.
func (g *group) start(cmd *exec.Cmd, _ chan<- os.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.id = uint32(cmd.Process.Pid)
	if err := g.adopt(); err != nil {
		// A command that has ended already cannot join a job, and cannot be killed either.
		if cmd.Process.Kill() == nil {
			return err
		}
	}
	go func() {
		_ = cmd.Wait()
		g.kill() // whatever it leaves behind
		g.exited <- cmd.ProcessState.ExitCode()
	}()
	return nil
}

func (g *group) adopt() error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, g.id)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	return windows.AssignProcessToJobObject(g.job, process)
}

func (g *group) signal(os.Signal) { g.terminate() }
func (g *group) terminate()       { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, g.id) }
func (g *group) kill()            { _ = windows.TerminateJobObject(g.job, exitLost) }
func (g *group) close()           { _ = windows.CloseHandle(g.job) }

// empty is true, as the job is killed before the command's exit is reported.
func (*group) empty() bool { return true }

// A console has no foreground group to manage, and the job needs no guard.
func (*group) tend()            {}
func (*group) killAt(time.Time) {}
