COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || command -v docker-compose)
STACK_TEST = COMPOSE='$(COMPOSE)' go test $(TESTFLAGS) -tags stack -count 1 -timeout 30m -v -run TestStack ./deploy

.PHONY: help build demo test lint dashboards test-compose check-stack reset

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' Makefile

build: ## Build bin/watertight
	go build -o bin/watertight ./cmd/watertight

demo: build ## Run the whole shop; needs only Go
	@exec bin/watertight up --with-parent

test: ## Run the tests; add TESTFLAGS=-race if you have a C compiler
	go test $(TESTFLAGS) ./...

lint: bin/golangci-lint ## Check style and the import rules
	bin/golangci-lint run

dashboards: ## Write grafana/dashboards from the Go code beside it
	go generate ./grafana

test-compose: ## Test the compose stack on locally made images; needs no registry
	.ci/stand-ins/make
	$(STACK_TEST) -stand-ins

check-stack: ## Test the compose stack on the official images, Grafana included
	$(STACK_TEST)

reset: ## Delete the data of both demos
	rm -rf .watertight
	$(if $(shell docker info >/dev/null 2>&1 && echo running),$(COMPOSE) --profile traces down --volumes --remove-orphans)

# Each tool is pinned in a module of its own, which keeps its dependencies out of go.mod.
bin/golangci-lint bin/docker-compose: bin/%: .ci/tools/%/go.mod
	go -C $(<D) build -o '$(CURDIR)/$@' tool
