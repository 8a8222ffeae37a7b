package goredisdriver

import "github.com/quorlock/quorlock/driver"

// UsePublicAPI makes a cluster work as it would on a version of go-redis whose private parts have changed.
func UsePublicAPI(c driver.Cluster) { c.(*cluster).find = nil }
