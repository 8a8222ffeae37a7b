// Package scenarios has only tests: of what goes wrong around real servers. Networks drop connections, masters fail
// over, servers restart or evict, and proxies shard. Through all of it a lock has one holder, and a lease lives as long
// as Redis can be reached.
package scenarios
