//go:build unix

package single_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

// traced is a client as an application wraps it.
type traced struct{ redis.UniversalClient }

func TestEveryKindOfClientWorks(t *testing.T) {
	with := func(options redis.Options) func(rig.Story, *rig.Server) redis.UniversalClient {
		return func(s rig.Story, server *rig.Server) redis.UniversalClient {
			own := options
			own.Addr = server.Addr()
			return rig.Closing(s, redis.NewClient(&own))
		}
	}
	plain := with(redis.Options{})
	pipelined := func(method string) func(rig.Story, *rig.Server) redis.UniversalClient {
		return func(s rig.Story, server *rig.Server) redis.UniversalClient {
			open := reflect.ValueOf(plain(s, server)).MethodByName(method)
			if !open.IsValid() {
				s.Skip("this version of go-redis has no " + method)
			}
			results := open.Call(nil)
			require.Nil(s, results[1].Interface())
			return results[0].Interface().(redis.UniversalClient)
		}
	}
	for name, open := range map[string]func(rig.Story, *rig.Server) redis.UniversalClient{
		"RESP2":                 with(redis.Options{Protocol: 2}),
		"ContextTimeoutEnabled": with(redis.Options{ContextTimeoutEnabled: true}),
		"a pool of one":         with(redis.Options{PoolSize: 1}),
		"AutoPipeliner":         pipelined("AutoPipeline"),
		"async AutoPipeliner":   pipelined("AsyncAutoPipeline"),
		"wrapped":               func(s rig.Story, server *rig.Server) redis.UniversalClient { return traced{plain(s, server)} },
	} {
		t.Run(name, func(t *testing.T) {
			s := rig.NewStory(t)
			master, replica := replicated(s)
			a := worksThrough(s, master, func() redis.UniversalClient { return open(s, master) })

			hasty := a.Mutex("job", quorlock.WithNodeTimeout(400*time.Millisecond))
			replica.Freeze()
			_ = s.Fails(hasty, quorlock.ErrUnavailable)
			master.Freeze()
			_ = s.Fails(hasty, quorlock.ErrUnavailable)
			master.Thaw()
		})
	}
}

// worksThrough uses every feature with two clients of server, and returns one of the Lockers.
func worksThrough(s rig.Story, server *rig.Server, open func() redis.UniversalClient) *quorlock.Locker {
	s.Helper()
	a, b := newLocker(s, open()), newLocker(s, open())
	s.UseEverything(a, b, "job")
	s.HandOver(a, b, "job", server)
	return a
}

func TestEachDatabaseHasItsOwnLocks(t *testing.T) {
	s := rig.NewStory(t)
	server := rig.Start(s)
	s.Lock(connect(s, server.Addr()).Mutex("job"))
	worksThrough(s, server, func() redis.UniversalClient {
		return rig.Closing(s, redis.NewClient(&redis.Options{Addr: server.Addr(), DB: 3}))
	})
	assert.ElementsMatch(s, []string{"job", "__quorlock__:marker"}, keys(s, server))
}

func TestAUnixSocketWorks(t *testing.T) {
	s := rig.NewStory(t)
	dir, err := os.MkdirTemp("", "") // the test's own directory can be too long for a socket's path
	require.NoError(s, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis")
	worksThrough(s, rig.Start(s, "--unixsocket", socket), func() redis.UniversalClient {
		return rig.Closing(s, redis.NewClient(&redis.Options{Network: "unix", Addr: socket}))
	})
}

func TestTLSWorks(t *testing.T) {
	s := rig.NewStory(t)
	file, roots := selfSigned(s)
	port := strconv.Itoa(rig.FreePort(s))
	server := rig.Start(s, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	open := func() redis.UniversalClient {
		return rig.Closing(s, redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, TLSConfig: &tls.Config{RootCAs: roots}}))
	}
	worksThrough(s, server, open)

	roots = x509.NewCertPool()
	assert.ErrorContains(s, s.FailsAtOnce(newLocker(s, open()).Mutex("job")), "certificate")
}

// selfSigned writes a certificate for loopback, and its key, to one file.
func selfSigned(s rig.Story) (file string, roots *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(s, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(s, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(s, err)

	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
	file, roots = filepath.Join(s.TempDir(), "server.pem"), x509.NewCertPool()
	require.NoError(s, os.WriteFile(file, text, 0o600))
	require.True(s, roots.AppendCertsFromPEM(text))
	return file, roots
}

func TestAFullServerStillRenewsAndReleases(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		for _, side := range []string{"write", "read"} {
			t.Run(fmt.Sprintf("%s lease on %d nodes", side, nodes), func(t *testing.T) {
				s := rig.NewStory(t)
				fleet := rig.Real(s, nodes, "--maxmemory-policy", "noeviction")
				locker := warm(s, lockerOn(s, fleet.Admins))
				m := locker.Mutex("job")
				if side == "read" {
					m = locker.RWMutex("job").RLocker()
				}
				held := s.Lock(m)
				for _, server := range fleet.Servers {
					server.Run("config set maxmemory 1")
				}

				assert.ErrorContains(s, s.Fails(locker.Mutex("new"), quorlock.ErrUnavailable), "OOM")
				s.Renew(held)
				s.Unlock(held)
				rig.Eventually(s, "the key to go", func() bool { return fleet.Copies("job") == 0 })
			})
		}
	}
}

func TestASlowHandshakeDoesNotUseUpTheLease(t *testing.T) {
	const ttl, handshake = 2 * time.Second, 1200 * time.Millisecond
	s := rig.NewStory(t)
	link := rig.Link(s, rig.Start(s).Addr())[0]
	link.DelayHandshake(handshake)
	locker := newLocker(s, rig.Clients(s, link.Addr())[0], quorlock.WithTTL(ttl), quorlock.WithWatchdog(false))
	began := time.Now()
	assert.Greater(s, s.Lock(locker.Mutex("job")).Until().Sub(began), ttl)
}
