package driver_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProgramLinksOnlyTheClientThatItUses(t *testing.T) {
	const goRedis, rueidis, valkey = "github.com/redis/go-redis/v9", "github.com/redis/rueidis", "github.com/valkey-io/valkey-go"
	for packages, want := range map[string]string{
		"./goredisdriver .. ../single ../redlock ../locktest ../otellock ../cmd/quorlock": goRedis,
		"./rueidisdriver": rueidis,
		"./valkeydriver":  valkey,
	} {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, strings.Fields(packages)...)...).Output()
		require.NoError(t, err)
		linked := strings.Fields(string(out))
		for _, client := range []string{goRedis, rueidis, valkey} {
			if client == want {
				assert.Contains(t, linked, client, packages)
			} else {
				assert.NotContains(t, linked, client, packages)
			}
		}
	}
}
