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
	QUORLOCK_SIM_SCHEDULES=10000 go test -count 1 -v -run TestSimulationIsSafeAndLive ./redlock

torture: ## QUORLOCK_TORTURE_SEED repeats its faults
	QUORLOCK_TORTURE=20m go test -count 1 -v -timeout 30m -run TestTortureLeavesOneHolder ./redlock

bench: ## rewrites the tables and charts of docs/benchmarks.md
	go test -C compare -run '^$$' -bench 'Load|Lone|Latency' -timeout 1h ./bench -rounds 15 -window 400ms | tee bench.out
	go test -C compare -run '^$$' -bench 'Contended' -timeout 1h ./bench | tee -a bench.out
	go test -C compare -run '^$$' -bench 'Sizes|Held|Names' -timeout 1h ./bench -rounds 3 -window 700ms | tee -a bench.out
	go test -run '^$$' -bench 'Frozen' ./bench -rounds 3 -window 700ms | tee -a bench.out
	go test -run '^$$' -bench 'Calls|Readers|Sets|Run' -benchtime 200ms -count 3 -p 1 . ./cmd/quorlock | tee -a bench.out
	! grep FAIL bench.out
	go run ./internal/testkit/bench/report < bench.out

ci:
	.ci/run
