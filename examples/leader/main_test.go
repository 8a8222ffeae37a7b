//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asProgram makes the test binary run main, so that it can be sent a real signal.
const asProgram = "LEADER_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// output runs the program to its end. It sends SIGTERM when the job numbered signalAt starts, if there is one.
func output(t *testing.T, signalAt int, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), os.Stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var out strings.Builder
	for lines, jobs := bufio.NewScanner(stdout), 0; lines.Scan(); {
		out.WriteString(lines.Text() + "\n")
		if strings.HasSuffix(lines.Text(), "starts a job") {
			if jobs++; jobs == signalAt {
				assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			}
		}
	}
	require.NoError(t, cmd.Wait(), out.String())
	return out.String()
}

const drained = `finishes the job\nreplica \d has drained, and hands over\n`

func TestLeaderStepsDownOnLossAndAnotherTermFollows(t *testing.T) {
	t.Parallel()
	out := output(t, 0)
	assert.Regexp(t, `(?s)nodes go down.*abandons the job.*steps down: quorlock: lock lost`, out)
	assert.Regexp(t, `(?s)nodes come back.*leads.*shutting down.*`+drained, out)
	assert.Contains(t, out, "watcher cannot tell: ")
}

func TestSIGTERMLetsTheJobInHandFinish(t *testing.T) {
	t.Parallel()
	out := output(t, 2, "-stay")
	assert.Regexp(t, drained, out)
	assert.Equal(t, 1, strings.Count(out, "abandons"), "only the job that lost the lock:\n%s", out)
}
