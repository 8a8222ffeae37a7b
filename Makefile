GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
MODULES := $(sort $(dir $(wildcard go.mod */go.mod */*/go.mod)))

# each runs a command in every module.
each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: test race lint tidy sim torture bench bench-more ci

test: ## all tests; those on real servers skip without redis-server
	$(call each,go test ./...)

race:
	$(call each,go test -race ./...)

lint: ## also checks the layers, and that every go.mod is tidy
	$(call each,go mod tidy -diff && go vet ./... && $(GOLANGCI_LINT) run)

tidy:
	$(call each,go mod tidy)

sim: ## QUORLOCK_SIM_SEED replays one schedule
	QUORLOCK_SIM_SCHEDULES=2000 go test -count 1 -v -timeout 20m -run TestSimulationIsSafeAndLive ./internal/testkit/sim

torture: ## QUORLOCK_TORTURE_SEED repeats its faults
	QUORLOCK_TORTURE=20m go test -count 1 -v -timeout 30m -run 'LeavesOneHolder|CostsNoLease' ./internal/testkit/torture

# Both targets rewrite their rows in compare/results.txt, and their tables and charts in docs/benchmarks.md.
measure = go test -C compare ./bench -run '^$$' -timeout 1h -bench
report = ! grep FAIL bench.out && go run -C compare/report . < bench.out

bench: ## the comparison with other libraries
	$(measure) 'Fleet|Lone|Load|Shared|Fence|Latency' -rounds 7 -window 300ms | tee bench.out
	$(measure) 'Contended|Frozen|Held' -rounds 3 -window 700ms | tee -a bench.out
	$(report)

bench-more: ## other sizes, and the calls that the peers lack
	$(measure) 'Sizes|Names' -rounds 3 -window 500ms | tee bench.out
	$(measure) 'Benchmark(Calls|Readers|Sets)' -benchtime 200ms -count 3 | tee -a bench.out
	$(measure) 'Slots' -benchtime 200ms -count 3 | tee -a bench.out
	$(measure) 'Semaphore|Burst|Stampede|TooMany' -benchtime 1x | tee -a bench.out
	go test ./cmd/quorlock -run '^$$' -bench Run -benchtime 200ms -count 3 | tee -a bench.out
	$(report)

ci:
	.ci/run
