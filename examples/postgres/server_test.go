//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// startPostgres starts a server on a free loopback port until the test ends, and returns its URL.
func startPostgres(t *testing.T) string {
	programs := findPostgres(t)
	// Not t.TempDir, whose parent another user cannot enter.
	dir, err := os.MkdirTemp("", "postgres")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	owner := unprivileged(t, dir)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, name), append(args, "-D", dir)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	out, err := command("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=test").CombinedOutput()
	require.NoError(t, err, "%s", out)

	port := strconv.Itoa(rig.FreePort(t))
	server := command("postgres", "-F", "-h", "127.0.0.1", "-p", port, "-k", "")
	server.Stderr = t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT) // a fast shutdown
		_ = server.Wait()
	})
	url := "postgres://test@127.0.0.1:" + port + "/postgres?sslmode=disable"
	rig.Eventually(t, "PostgreSQL", func() bool {
		conn, err := pgx.Connect(t.Context(), url)
		return err == nil && conn.Close(t.Context()) == nil
	})
	return url
}

// findPostgres returns the folder of the server's programs.
func findPostgres(t *testing.T) string {
	initdb, err := exec.LookPath("initdb")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); err != nil && debian != nil {
		initdb, err = debian[0], nil
	}
	rig.Need(t, "PostgreSQL", err)
	return filepath.Dir(initdb)
}

// unprivileged gives dir to a user other than root, whom PostgreSQL refuses. It returns nil if this user will do.
func unprivileged(t *testing.T, dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	require.NoError(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	require.NoError(t, err)
	require.NoError(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func connect(t *testing.T, url string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}
