package protocol

import (
	"crypto/fips140"
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/quorlock/quorlock/driver"
)

//go:embed lua
var luaFiles embed.FS

var (
	batchScript   = loadScript("head", "batch", "record", "key", "queue", "ops")
	firstScript   = loadScript("head", "record", "first")
	releaseScript = loadScript("release")
	peekScript    = loadScript("peek")
	markScript    = loadScript("mark")
	nxScript      = loadScript("nx")
	spreadScript  = loadScript("spread")
	probeScript   = loadScript("probe")
)

type script struct{ source, hash string }

// loadScript joins files of the folder lua, without their comments: the small scripts are sent whole each time.
func loadScript(names ...string) script {
	var source strings.Builder
	for _, name := range names {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		for line := range strings.Lines(string(text)) {
			if !strings.HasPrefix(strings.TrimSpace(line), "--") {
				source.WriteString(line)
			}
		}
	}
	s := script{source: source.String()}
	// Redis names a script by its SHA-1, which protects nothing.
	fips140.WithoutEnforcement(func() {
		sum := sha1.Sum([]byte(s.source))
		s.hash = hex.EncodeToString(sum[:])
	})
	return s
}

// appendName appends the first two words of a command that runs the script.
func (s script) appendName(words []string, withSource bool) []string {
	if withSource {
		return append(words, "eval", s.source)
	}
	return append(words, "evalsha", s.hash)
}

func (s script) eval(keys []string, args ...string) driver.Command {
	return slices.Concat([]string{"eval", s.source, strconv.Itoa(len(keys))}, keys, args)
}
