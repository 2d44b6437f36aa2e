PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

.PHONY: run test test-all lint bench notebooks

run: $(VENV)/.runs ## Check each result of the paper, and write results/report/index.html.
	$(BIN)/jaxcollapse reproduce --out results/report

test: $(VENV)/.with-test ## All but the tests that are marked as slow.
	$(PYTEST) -m "not slow"

test-all: $(VENV)/.with-test
	$(PYTEST)

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python benchmarks/run.py $(SUITES)

notebooks: $(VENV)/.with-dev ## Run the notebooks, and store their outputs.
	PATH="$(abspath $(BIN)):$$PATH" jupyter-execute $(NOTEBOOK_FLAGS) notebooks/*.ipynb

NOTEBOOK_FLAGS ?= --inplace

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@ $(VENV)/.runs
