# `make help` lists the targets. Each area of the project adds its own in mk/.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build

# Where the checks put what they install, and where the full-size logs are.
VENV ?= $(CURDIR)/.venv
TOOLS ?= $(CURDIR)/.tools
DATA ?= $(abspath ../shared/data)

PYTHON := $(VENV)/bin/python
PYTEST := $(PYTHON) -m pytest --numprocesses 3 --dist loadfile
# The Dockerfile's flags, so that every build shares one cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath
export BRINK_BIN := $(CURDIR)/bin/brink
export BRINK_DATA_SETS := $(DATA)
export PYTHONPATH := $(CURDIR)/sdk/python/src
export PATH := $(CURDIR)/bin:$(VENV)/bin:$(TOOLS)/bin:$(PATH)

.PHONY: build help test test-go test-python test-heavy test-datasets lint lint-go lint-python tools heavy-packages

build: ## Build bin/brink
	go build -o $(BRINK_BIN) ./cmd/brink

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 22

test: test-go test-python ## Install what the tests need, then run them

test-go: tools
	go test ./...

test-python: build tools $(VENV)/.light
	$(PYTEST)

test-heavy: build tools $(VENV)/.heavy ## Run the tests that need torch or a Kubernetes API server
	scripts/install-tool $(TOOLS) kube-apiserver kubectl etcd kustomize docker-compose promtool redis-cli
	$(PYTEST) sdk/python/tests/heavy tests/heavy

test-datasets: build tools $(VENV)/.heavy ## Run the checks on the full-size logs in DATA
	go test -tags datasets -run '^TestDatasets' ./internal/engine
	$(PYTEST) tests/datasets

lint: lint-go lint-python ## Run golangci-lint, go vet, ruff and strict mypy

lint-go:
	scripts/install-tool $(TOOLS) golangci-lint
	go vet ./...
	golangci-lint run

lint-python: $(VENV)/.heavy
	ruff check .
	ruff format --check .
	mypy

tools:
	scripts/install-tool $(TOOLS) redis-server nats-server chromium

heavy-packages: $(VENV)/.heavy

$(VENV)/.light: requirements/test.txt
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile --requirement $<
	touch $@

$(VENV)/.heavy: requirements/heavy.txt requirements/lifelines.txt $(VENV)/.light
	$(PYTHON) -m pip install --quiet --no-compile --requirement $<
	$(PYTHON) -m pip install --quiet --no-compile --no-deps --requirement requirements/lifelines.txt
	touch $@

include $(wildcard mk/*.mk)
