version: "2"
linters:
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # Only a driver talks to a Redis client. The others here only build one, or take one in a signature.
        clients:
          files:
            - $all
            - "!$test"
            - "!${config-path}/driver/*driver/*.go"
            - "!${config-path}/single/single.go"
            - "!${config-path}/redlock/redlock.go"
            - "!${config-path}/locktest/*.go"
            - "!${config-path}/cmd/quorlock/client.go"
            - "!${config-path}/cmd/quorlock/servers.go"
            - "!${config-path}/examples/**"
            - "!${config-path}/compare/**"
            - "!${config-path}/internal/testkit/**"
          deny:
            - { pkg: github.com/redis/, desc: use package driver }
            - { pkg: github.com/valkey-io/, desc: use package driver }
        test-tools:
          files: [$all, "!$test", "!${config-path}/internal/testkit/**", "!${config-path}/compare/**"]
          deny:
            - { pkg: github.com/quorlock/quorlock/internal/testkit, desc: only tests may use it }

        # The layers, from the bottom up. Each imports only what it lists.
        driver:
          list-mode: strict
          files: ["${config-path}/driver/*.go", "!$test"]
          allow:
            - $gostd
        drivers:
          list-mode: strict
          files: ["${config-path}/driver/*/**", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/driver
            - github.com/redis/
            - github.com/valkey-io/
        basics:
          list-mode: strict
          files: ["${config-path}/internal/clock/*.go", "${config-path}/internal/errs/*.go", "${config-path}/internal/event/*.go", "${config-path}/internal/inflight/*.go", "${config-path}/watchdog/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/internal/clock$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/event$
        protocol:
          list-mode: strict
          files: ["${config-path}/internal/protocol/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/driver$
        # It is pure: no I/O, clock, lock or randomness. forbidigo keeps it from the clock in package time.
        quorum:
          list-mode: strict
          files: ["${config-path}/internal/quorum/*.go", "!$test"]
          allow:
            - cmp$
            - errors$
            - iter$
            - math$
            - math/bits$
            - slices$
            - strconv$
            - strings$
            - time$
            - github.com/quorlock/quorlock/internal/protocol$
        node:
          list-mode: strict
          files: ["${config-path}/internal/node/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/driver$
            - github.com/quorlock/quorlock/internal/clock$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/protocol$
            - github.com/quorlock/quorlock/internal/quorum$
        vote:
          list-mode: strict
          files: ["${config-path}/internal/vote/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/driver$
            - github.com/quorlock/quorlock/internal/clock$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/protocol$
            - github.com/quorlock/quorlock/internal/quorum$
            - github.com/quorlock/quorlock/internal/node$
        config:
          list-mode: strict
          files: ["${config-path}/internal/config/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/event$
            - github.com/quorlock/quorlock/internal/quorum$
            - github.com/quorlock/quorlock/internal/vote$
        held:
          list-mode: strict
          files: ["${config-path}/internal/held/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/internal/clock$
            - github.com/quorlock/quorlock/internal/config$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/event$
            - github.com/quorlock/quorlock/internal/inflight$
            - github.com/quorlock/quorlock/internal/protocol$
            - github.com/quorlock/quorlock/internal/quorum$
            - github.com/quorlock/quorlock/internal/vote$
            - github.com/quorlock/quorlock/watchdog$
            - github.com/petermattis/goid$
        acquire:
          list-mode: strict
          files: ["${config-path}/internal/acquire/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/internal/clock$
            - github.com/quorlock/quorlock/internal/config$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/event$
            - github.com/quorlock/quorlock/internal/inflight$
            - github.com/quorlock/quorlock/internal/protocol$
            - github.com/quorlock/quorlock/internal/quorum$
            - github.com/quorlock/quorlock/internal/vote$
            - github.com/quorlock/quorlock/internal/held$
            - github.com/quorlock/quorlock/driver$
            - github.com/petermattis/goid$
        root:
          list-mode: strict
          files: ["${config-path}/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/quorlock/quorlock/internal/acquire$
            - github.com/quorlock/quorlock/internal/config$
            - github.com/quorlock/quorlock/internal/errs$
            - github.com/quorlock/quorlock/internal/event$
            - github.com/quorlock/quorlock/internal/held$
        public-api-only:
          files: ["${config-path}/{election,gocronlock,otellock}/*.go", "${config-path}/examples/**", "!$test"]
          deny:
            - { pkg: github.com/quorlock/quorlock/internal, desc: build on the public API }
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: internal/quorum is pure, so pass the time in
    revive:
      rules:
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
    testifylint:
      disable:
        - require-error # goroutines and independent checks use assert
  exclusions:
    presets:
      - std-error-handling
    rules:
      - { linters: [forbidigo], path-except: internal/quorum/ }
      - { linters: [forbidigo], path: _test\.go }
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/quorlock/quorlock
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
