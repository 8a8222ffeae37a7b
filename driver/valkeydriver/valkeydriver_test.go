//go:build unix

package valkeydriver_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/valkey-io/valkey-go"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/valkeydriver"
	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	rig.Widen()
	os.Exit(m.Run())
}

func TestAClientKeepsTheContract(t *testing.T) {
	drivertest.Run(t, drivertest.Driver{OutlivesClient: true, Open: func(target drivertest.Target) (driver.Node, func(), error) {
		client, err := valkey.NewClient(valkey.ClientOption{
			InitAddress: target.Addrs, Sentinel: valkey.SentinelOption{MasterSet: target.MasterName},
			Username: target.Username, Password: target.Password, SelectDB: target.DB, ClientName: target.Name,
			AlwaysRESP2: target.RESP2, DisableCache: target.RESP2, ConnWriteTimeout: target.Timeout,
		})
		if err != nil {
			return nil, nil, err
		}
		return valkeydriver.New(client), client.Close, nil
	}})
}

func TestANilClientGivesNoNode(t *testing.T) {
	assert.Nil(t, valkeydriver.New(nil))
}
