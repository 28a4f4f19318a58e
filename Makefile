# Every target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
# DuckDB's planner makes so many small allocations that tcmalloc, where it is installed, saves a seventh of the time.
ALLOCATOR := $(firstword $(wildcard /usr/lib/*/libtcmalloc_minimal.so.4))
PYTEST := $(if $(ALLOCATOR),LD_PRELOAD=$(ALLOCATOR)) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --system-certs --constraint constraints.txt \
	$(addprefix --find-links ,$(PIP_FIND_LINKS))
# uv compiles no module, so Python must be free to keep those that it compiles on import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick pytest lint bench

demo: .venv/with-train
	$(BIN)/replay demo --warehouse replay-demo

test: lint pytest

quick: .venv/with-dev
	$(PYTEST) -m "not slow"

pytest: .venv/with-dev
	$(PYTEST)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-peers
	$(BIN)/python -m benchmarks.transl --data $(DATA)
	$(BIN)/python -m benchmarks.morph --data $(DATA)
	$(BIN)/python -m benchmarks.norm --data $(DATA)
	$(BIN)/python -m benchmarks.workers --data $(DATA)
	$(BIN)/python -m benchmarks.recording
	$(BIN)/python -m benchmarks.averaging --data $(DATA)
	$(BIN)/python -m benchmarks.policies
	$(BIN)/python -m benchmarks.importing
	$(BIN)/python -m benchmarks.loading
	$(BIN)/python -m benchmarks.report

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/with-train: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[train]"
	touch $@

.venv/with-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[train,cluster,tensorboard,dev]"
	touch $@

# yoyodyne's own pins would replace torch, so it comes without them.
.venv/with-peers: .venv/with-dev benchmarks/peers.txt
	$(INSTALL) --requirement benchmarks/peers.txt
	$(INSTALL) --no-deps yoyodyne==0.5.27
	touch $@
