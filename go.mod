module github.com/quorlock/quorlock

go 1.26.0

// These are the oldest versions that work, so that importing quorlock upgrades nothing without need. Do not raise one
// for its own sake: the module in compare/ has the newest, and CI tests with both.
require (
	github.com/alicebob/miniredis/v2 v2.40.0
	github.com/creack/pty v1.1.11
	github.com/go-co-op/gocron/v2 v2.2.6
	github.com/jonboulle/clockwork v0.4.0
	github.com/redis/go-redis/v9 v9.7.3
	github.com/redis/rueidis v1.0.50
	github.com/spf13/cobra v1.7.0
	github.com/spf13/pflag v1.0.7
	github.com/stretchr/testify v1.9.0
	github.com/valkey-io/valkey-go v1.0.53
	github.com/yuin/gopher-lua v1.1.1
	go.opentelemetry.io/otel v1.22.0
	go.opentelemetry.io/otel/metric v1.22.0
	go.opentelemetry.io/otel/sdk v1.22.0
	go.opentelemetry.io/otel/sdk/metric v1.22.0
	go.opentelemetry.io/otel/trace v1.22.0
	go.uber.org/goleak v1.3.0
	golang.org/x/sync v0.7.0
	golang.org/x/sys v0.24.0
	golang.org/x/term v0.1.0
)

require (
	github.com/go-logr/logr v1.4.1 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/petermattis/goid v0.0.0-20261130150734-ea4830277a12
	github.com/robfig/cron/v3 v3.0.1 // indirect
)

require (
	github.com/cespare/xxhash/v2 v2.2.0 // indirect
	github.com/davecgh/go-spew v1.1.1 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/pmezard/go-difflib v1.0.0 // indirect
	golang.org/x/exp v0.0.0-20240719175910-8a7402abbf56 // indirect
	gopkg.in/yaml.v3 v3.0.1 // indirect
)
