PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
JOBS ?= auto

# Otherwise each job compiles every test again, on every run.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test lint client demo bench install dev redis

run: install redis  ## Start this device's agent, and a broker if it has no account yet
	$(BIN)/peerhail up
	@echo 'To have the peerhail command in this shell, run: . $(BIN)/activate' >&2

quick: dev redis  ## The agent, the protocol and the store, tested in process
	$(BIN)/pytest -n $(JOBS) -m 'not slow and not hypothesis' tests/device_agent tests/broker/protocol tests/broker/store

test: dev redis  ## Every test. Those that need a browser or the real harnesses say so if they are skipped
	$(BIN)/pytest -n $(JOBS) --ignore tests/harnesses
	$(BIN)/python -m tests.rig -n $(JOBS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

client: dev  ## After a change to an action
	$(BIN)/python scripts/write_client.py

demo: install redis  ## Two throwaway devices, paired and talking
	$(BIN)/python examples/demo.py

bench: $(VENV)/.installed-bench redis  ## Side by side with the peers; see docs/performance.md
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/.installed

dev: $(VENV)/.installed-dev

redis: install
	@$(BIN)/peerhail-broker setup --yes

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "peerhail needs Python 3.15 or later. Name one with: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,bench]'
	@touch $@ $(VENV)/.installed-dev $(VENV)/.installed
