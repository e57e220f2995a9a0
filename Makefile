# Every target installs what it needs: Go modules, and servers and tools into
# the user's cache directory, under tailrace/.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

# The MongoDB release to test against: 5.0, 6.0, 7.0, 8.0 or 8.3.
# Unset, it is the mongod on PATH, or else 8.0.
MONGODB ?=
export MONGODB

# The Kafka release to test against, such as 3.9.1, 3.0.2 or 2.8.2. Unset, it is 4.4.0.
KAFKA ?=
export KAFKA

# Further flags, as in: make test ARGS='-run Snapshot', make bench ARGS='-workloads inserts'.
ARGS ?=

# How long make soak runs, and the seed of a run to repeat.
DURATION ?= 15m
SEED ?=

CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))/tailrace
LINTER_VERSION := 2.16.0
LINTER := $(CACHE)/bin/golangci-lint

.PHONY: build test soak lint demo dev bench

build:
	CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)" -o bin/tailrace ./cmd/tailrace

# The pattern work is every package of both modules in go.work.
# Scenarios mostly wait on servers, so more of them run at once than there are cores.
# The race detector slows the simulation down so much that it gets only a few histories,
# and adds allocations of its own.
test:
	go test -count 1 -run 'Simulated|AllocatesNothing' ./connector/capture ./internal/format
	go test -race -tags e2e -count 1 -p 2 -parallel 6 -timeout 60m work $(ARGS)

soak:
	SOAK_TIME=$(DURATION) SOAK_SEED=$(SEED) go test -tags e2e -count 1 -timeout 0 -v -run '^TestSoakKeepsEveryPromiseUnderRandomFaults' ./e2e $(ARGS)

lint:
	go vet -tags e2e work
	@"$(LINTER)" version 2>/dev/null | grep -qF ' $(LINTER_VERSION) ' || \
		GOBIN="$(CACHE)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
	"$(LINTER)" run ./... ./e2e/...

demo:
	@go run ./e2e/demo

dev:
	@go run ./e2e/demo/dev

bench:
	@go run ./e2e/bench $(ARGS)

-include make/*.mk
