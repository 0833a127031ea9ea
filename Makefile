PYTHON ?= python3
VENV ?= .venv
ROUNDS ?= 50000
SEED ?= 1
PIP_FLAGS ?=
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
BIOME := .tools/node_modules/.bin/biome
# Node is optional, except in CI.
biome = $(if $(CI)$(wildcard $(BIOME)),$(BIOME) check $(1),@echo "JavaScript and CSS skipped: Biome is not installed (see CONTRIBUTING.md)")

.PHONY: demo dev check test bench docs promises fuzz lint format

demo: $(VENV)/.base
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

dev: $(VENV)/.dev

check: lint
	@$(BIN)/python -m compileall -q src
	$(PYTEST) --quiet -m 'not slow'

# Tests start the command hundreds of times, so its byte code must be there.
test: $(VENV)/.dev
	@$(BIN)/python -m compileall -q src
	$(PYTEST) --durations 15

bench: $(VENV)/.dev
	@$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.soak

docs: $(VENV)/.dev
	$(BIN)/python -m scripts.command_reference > docs/commands.md

promises: $(VENV)/.dev
	$(BIN)/python -m tests.promises

fuzz: $(VENV)/.dev
	$(BIN)/pytest --quiet tests/readers --basetemp $(VENV)/fuzz-seeds
	$(BIN)/python -m tests.readers.fuzzing $(VENV)/fuzz-seeds --rounds $(ROUNDS) --seed $(SEED)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(call biome,--error-on-warnings)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(call biome,--write)

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Misstep needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) 'pip>=25.1'
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.base constraints.txt
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --group dev
	@touch $@
