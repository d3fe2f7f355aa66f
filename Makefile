PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench lint check-install

demo: .venv/installed
	$(BIN)/leanmargin demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -rs --durations=8

# The peers that benchmarks/ measures against.
bench: .venv/installed-bench

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A wheel and an install from a git URL must each run the demo outside the checkout.
check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
