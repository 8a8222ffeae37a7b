// Package upgrade has only tests: of this version beside the first release, and of what that release left in Redis.
//
// They build one program, testdata/peer, against both versions. To write the fixtures again from the old one:
//
//	go test ./internal/upgrade -run TestWriteFixtures -update
package upgrade
