//go:build unix

package rueidisdriver_test

import (
	"os"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/rueidisdriver"
	"github.com/quorlock/quorlock/internal/testkit/drivertest"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	rig.Widen()
	os.Exit(m.Run())
}

func TestAClientKeepsTheContract(t *testing.T) {
	drivertest.Run(t, drivertest.Driver{OutlivesClient: true, Open: func(target drivertest.Target) (driver.Node, func(), error) {
		client, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress: target.Addrs, Sentinel: rueidis.SentinelOption{MasterSet: target.MasterName},
			Username: target.Username, Password: target.Password, SelectDB: target.DB, ClientName: target.Name,
			AlwaysRESP2: target.RESP2, DisableCache: target.RESP2, ConnWriteTimeout: target.Timeout,
		})
		if err != nil {
			return nil, nil, err
		}
		return rueidisdriver.New(client), client.Close, nil
	}})
}

func TestANilClientGivesNoNode(t *testing.T) {
	assert.Nil(t, rueidisdriver.New(nil))
}
