GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

.PHONY: test race lint sim torture bench ci

test: ## all tests; those on real servers skip without redis-server
	go test ./...

race:
	go test -race ./...

lint:
	go vet ./...
	$(GOLANGCI_LINT) run

sim: ## QUORLOCK_SIM_SEED replays one schedule
	QUORLOCK_SIM_SCHEDULES=10000 go test -count 1 -v -run TestSimulationIsSafeAndLive ./redlock

torture: ## QUORLOCK_TORTURE_SEED repeats its faults
	QUORLOCK_TORTURE=20m go test -count 1 -v -timeout 30m -run TestTortureLeavesOneHolder ./redlock

bench: ## rewrites the tables and charts of docs/benchmarks.md
	go test -run '^$$' -bench 'Load|Lone|Latency' -timeout 1h . -rounds 15 -window 400ms | tee bench.out
	go test -run '^$$' -bench 'Contended' -timeout 1h . | tee -a bench.out
	go test -run '^$$' -bench 'Sizes|Held|Names' -timeout 1h . -rounds 3 -window 700ms | tee -a bench.out
	go test -run '^$$' -bench 'Frozen' . -rounds 3 -window 700ms | tee -a bench.out
	go test -run '^$$' -bench 'Calls|Readers|Sets|Run' -benchtime 200ms -count 3 -p 1 . ./cmd/quorlock | tee -a bench.out
	! grep FAIL bench.out
	go run ./internal/testkit/bench/report < bench.out

ci:
	.ci/run
