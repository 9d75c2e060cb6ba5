# Every target sets up what it needs in .venv. Only Python 3.11+ and make are required.

PYTHON ?= python3
VENV ?= .venv
# Extra arguments for the target's command, as in `make test ARGS="-k lease"`.
ARGS ?=

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# These need a browser, Prometheus, Go, a package index or minutes, so each has a target of its own.
SEPARATE_SUITES := e2e/operators e2e/page e2e/monitoring e2e/packaging e2e/image \
	e2e/streaming e2e/load
# The newest Python for which every dependency has wheels.
NEWEST_PYTHON ?= 3.14

# Packages are installed uncompiled, so without this every process would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help setup demo test lint format manifests kinds oracle page-test monitoring-test \
	operators-test packaging-test image-test streaming-test versions-test load-test chaos chaos-short bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: $(INSTALLED) ## Install the pinned dependencies and the project into .venv

$(INSTALLED): requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: run make PYTHON=python3.11")'
	@echo "Installing dependencies into $(VENV)" >&2
	@$(PIP) --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	@$(PIP) install --no-compile --no-deps --requirement requirements-dev.txt
	@$(PIP) install --no-deps --editable .
	@touch $@

demo: $(INSTALLED) ## Run sample Discoveries on a local control plane
	@$(BIN)/discovery-controller demo $(ARGS)

# Four workers also on two cores: the end-to-end tests mostly wait.
test: $(INSTALLED) ## Run the unit and end-to-end tests
	$(BIN)/pytest --numprocesses=4 --dist=loadfile \
		$(addprefix --ignore=,$(SEPARATE_SUITES)) $(ARGS)

lint: $(INSTALLED) ## Check style, types, layers, generated files and compatibility
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python hack/generate_crds.py --check
	$(BIN)/python hack/generate_manifests.py --check
	$(BIN)/python hack/generate_api_reference.py --check
	$(BIN)/python hack/generate_kinds.py --check
	$(BIN)/python -m hack.check_compatibility

format: $(INSTALLED) ## Format the code and sort its imports
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

manifests: $(INSTALLED) ## Generate the CRDs, the other derived manifests and the API reference
	$(BIN)/python hack/generate_crds.py
	$(BIN)/python hack/generate_manifests.py
	$(BIN)/python hack/generate_api_reference.py

kinds: $(INSTALLED) ## Generate the models of the built-in kinds from a local API server
	$(BIN)/python hack/generate_kinds.py

oracle: $(INSTALLED) ## Compare CEL and SemVer with the Go libraries (needs Go)
	$(BIN)/python hack/oracle/run.py $(ARGS)

page-test: $(INSTALLED) ## Test the graph page in a browser (needs Chromium)
	$(BIN)/pytest e2e/page $(ARGS)

monitoring-test: $(INSTALLED) ## Test the alerts and the dashboard (needs Prometheus)
	$(BIN)/pytest e2e/monitoring $(ARGS)

operators-test: $(INSTALLED) ## Install, upgrade and remove real operators (needs ../shared/data)
	$(BIN)/pytest e2e/operators $(ARGS)

packaging-test: $(INSTALLED) ## Test a fresh clone and the wheel
	$(BIN)/pytest e2e/packaging $(ARGS)

image-test: $(INSTALLED) ## Build the image and run it (needs root, mmdebstrap, buildah and bwrap)
	$(BIN)/pytest e2e/image $(ARGS)

# The API server streams lists only from a newer etcd than conda-forge has.
streaming-test: $(INSTALLED) ## Test watching and failover on streaming lists (needs Go)
	go build -C hack/etcd -buildvcs=false -o $(CURDIR)/build/etcd/etcd .
	KUBEBUILDER_ASSETS=$(CURDIR)/build/etcd $(BIN)/pytest --numprocesses=2 --dist=loadfile \
		e2e/streaming e2e/runtime/test_watching.py e2e/production/test_failover.py $(ARGS)

versions-test: $(INSTALLED) ## Run the unit tests at the lowest bounds, and on the newest Python
	$(BIN)/python hack/test_versions.py $(NEWEST_PYTHON) $(ARGS)

load-test: $(INSTALLED) ## Run the benchmark's memory loads, scaled down
	$(BIN)/pytest e2e/load $(ARGS)

chaos: $(INSTALLED) ## Edit objects under injected faults for ten minutes
	$(BIN)/python hack/chaos/run.py $(ARGS)

chaos-short: $(INSTALLED) ## The short form of chaos
	$(BIN)/python hack/chaos/run.py --short $(ARGS)

bench: $(INSTALLED) ## Measure against the peers (needs Go)
	$(BIN)/python hack/bench/run.py $(ARGS)
