// This example is a module of its own, to keep the database driver out of the library's go.mod.
module github.com/quorlock/quorlock/examples/postgres

go 1.26.0

require (
	github.com/jackc/pgx/v5 v5.14.1
	github.com/quorlock/quorlock v0.0.0
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/alicebob/miniredis/v2 v2.40.0 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/petermattis/goid v0.0.0-20261130150734-ea4830277a12 // indirect
	github.com/redis/go-redis/v9 v9.24.1 // indirect
	github.com/redis/rueidis v1.0.50 // indirect
	github.com/valkey-io/valkey-go v1.0.53 // indirect
	github.com/yuin/gopher-lua v1.1.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace github.com/quorlock/quorlock => ../..
