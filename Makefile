PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
MARKED := kafka or browser or encoder or faults

.PHONY: setup demo test test-all lint bounds-check wheel-check kafka faults accuracy bench

setup: .venv/.installed

demo: setup
	$(BIN)/tweetcat demo

test: lint
	$(PYTEST) -m "not ($(MARKED))"

test-all: test
	$(PYTEST) -m "$(MARKED)"

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Kernels compiled with checks get a cache of their own, so that they do not displace the usual ones.
bounds-check: .venv/.test-tools
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked-kernels $(BIN)/pytest tests/models tests/text

wheel-check:
	$(PYTHON) .ci/check_wheel.py

kafka: setup
	$(BIN)/python -m tests.kafka.broker --port $(PORT)

faults: .venv/.test-tools
	FULL_FAULTS=1 $(BIN)/pytest tests/faults
	FULL_FAULTS=1 $(BIN)/pytest tests/log/test_kafka.py -k large_artifact

accuracy: .venv/.peers
	$(BIN)/python -m benchmarks.accuracy

bench: .venv/.peers
	$(BIN)/python -m benchmarks.speed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.test-tools: .venv/.installed
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[test]'
	touch $@

.venv/.peers: .venv/.test-tools
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[peers]'
	touch $@
