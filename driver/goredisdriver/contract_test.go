//go:build unix

package goredisdriver_test

import (
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/goredisdriver"
	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	rig.Widen()
	os.Exit(m.Run())
}

func opener(adapt func(redis.UniversalClient) redis.UniversalClient) func(drivertest.Target) (driver.Node, func(), error) {
	return func(target drivertest.Target) (driver.Node, func(), error) {
		options := &redis.UniversalOptions{
			Addrs: target.Addrs, MasterName: target.MasterName, DB: target.DB, ClientName: target.Name,
			Username: target.Username, Password: target.Password, ReadTimeout: target.Timeout,
		}
		if target.RESP2 {
			options.Protocol = 2
		}
		var client redis.UniversalClient
		if target.Cluster {
			client = redis.NewClusterClient(options.Cluster())
		} else {
			client = redis.NewUniversalClient(options)
		}
		node, err := goredisdriver.New(adapt(client))
		return node, func() { _ = client.Close() }, err
	}
}

func TestAClientKeepsTheContract(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, drivertest.Driver{Open: opener(func(c redis.UniversalClient) redis.UniversalClient { return c })})
}

func TestAClientWithAHookKeepsTheContract(t *testing.T) {
	t.Parallel()
	pass := rig.Intercept(func(batch rig.Batch, send func(rig.Batch) error) error { return send(batch) })
	drivertest.Run(t, drivertest.Driver{Open: opener(func(c redis.UniversalClient) redis.UniversalClient {
		if cluster, ok := c.(*redis.ClusterClient); ok {
			cluster.OnNewNode(func(node *redis.Client) { node.AddHook(pass) })
		}
		c.AddHook(pass)
		return c
	})})
}

func TestAWrappedClientKeepsTheContract(t *testing.T) {
	t.Parallel()
	_, canForbidRetries := any(&redis.Cmd{}).(interface{ NoRetry() bool })
	drivertest.Run(t, drivertest.Driver{
		Open:    opener(func(c redis.UniversalClient) redis.UniversalClient { return struct{ redis.UniversalClient }{c} }),
		Borrows: true,
		Resends: !canForbidRetries,
	})
}
