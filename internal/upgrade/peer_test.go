//go:build unix

package upgrade_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// firstRelease is the commit of the old version.
const firstRelease = "4497b68"

var backends = map[string]int{"single": 1, "redlock": 3}

var buildDir string

func TestMain(m *testing.M) {
	rig.Widen()
	var err error
	if buildDir, err = os.MkdirTemp("", "quorlock-upgrade"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

func run(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", command, err, out)
	}
	return nil
}

// A version builds the peer program once, and returns its path.
type version func(t testing.TB) string

var (
	archiveOld = sync.OnceValue(func() error {
		return run("../..", "git", "archive", "--prefix=old/", "--output", filepath.Join(buildDir, "old.tar"), firstRelease)
	})
	buildOld = sync.OnceValue(func() error {
		source := filepath.Join(buildDir, "old")
		return errors.Join(
			run(buildDir, "tar", "-xf", "old.tar"),
			os.CopyFS(filepath.Join(source, "peer"), os.DirFS("testdata/peer")),
			run(source, "env", "GOWORK=off", "go", "build", "-buildvcs=false", "-o", "../old-peer", "./peer"))
	})
	buildNew = sync.OnceValue(func() error {
		return run(".", "go", "build", "-buildvcs=false", "-o", filepath.Join(buildDir, "new-peer"), "./testdata/peer")
	})
)

func oldVersion(t testing.TB) string {
	rig.Need(t, "the git history", archiveOld())
	require.NoError(t, buildOld())
	return filepath.Join(buildDir, "old-peer")
}

func newVersion(t testing.TB) string {
	require.NoError(t, buildNew())
	return filepath.Join(buildDir, "new-peer")
}

// scene is a story on real servers.
type scene struct {
	rig.Story
	*rig.Fleet
}

func onBothBackends(t *testing.T, story func(scene)) {
	oldVersion(t) // before the story's time starts to run
	newVersion(t)
	t.Parallel()
	for backend, nodes := range backends {
		t.Run(backend, func(t *testing.T) { story(scene{rig.NewStory(t), rig.Real(t, nodes)}) })
	}
}

// inBothOrders runs story with the old version first, and with the new one first.
func inBothOrders(t *testing.T, story func(s scene, first, second version)) {
	oldVersion(t)
	t.Parallel()
	for name, order := range map[string][2]version{"old first": {oldVersion, newVersion}, "new first": {newVersion, oldVersion}} {
		t.Run(name, func(t *testing.T) { onBothBackends(t, func(s scene) { story(s, order[0], order[1]) }) })
	}
}

func (s scene) awaitCopies(key string, n int) {
	s.Helper()
	rig.Eventually(s, fmt.Sprintf("%d copies of %s", n, key), func() bool { return s.Copies(key) == n })
}

// awaitListeners waits until every node has n waiters for name that it can wake.
func (s scene) awaitListeners(name string, n int) {
	s.Helper()
	listening := regexp.MustCompile(` [wr] \d+ \d+ 1 `)
	for _, server := range s.Servers {
		rig.Eventually(s, "the queue", func() bool {
			return len(listening.FindAllString(server.Do("zrange", "__quorlock__:queue:"+name, 0, -1), -1)) == n
		})
	}
}

// peer is a process of the program in testdata/peer.
type peer struct {
	scene
	orders  io.Writer
	answers *bufio.Scanner
}

func (s scene) start(v version) *peer {
	cmd := exec.CommandContext(s.Ctx, v(s), s.Addrs()...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(s, err)
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &peer{s, in, bufio.NewScanner(out)}
}

// begin gives an order without waiting for its answer.
func (p *peer) begin(order string) *peer {
	_, err := fmt.Fprintln(p.orders, order)
	require.NoError(p, err)
	return p
}

func (p *peer) answer() string {
	p.Helper()
	require.True(p, p.answers.Scan(), "the peer gave no answer")
	return p.answers.Text()
}

// finish waits for the order to succeed, and returns its result.
func (p *peer) finish() string {
	p.Helper()
	result, ok := strings.CutPrefix(p.answer(), "ok ")
	require.True(p, ok, result)
	return result
}

func (p *peer) do(order string) string {
	p.Helper()
	return p.begin(order).finish()
}

func (p *peer) refused(order string) {
	p.Helper()
	require.Contains(p, p.begin(order).answer(), "quorlock: locked")
}

func (p *peer) fence(name string) int64 {
	p.Helper()
	n, err := strconv.ParseInt(p.do("fence "+name), 10, 64)
	require.NoError(p, err)
	return n
}
