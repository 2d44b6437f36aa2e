PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench notebooks

run: $(VENV)/.runs ## The three headline sweeps, with their plots in results/.
	mkdir -p results
	$(BIN)/jaxcollapse mean --plot results/mean.png
	$(BIN)/jaxcollapse walk --plot results/walk.png
	$(BIN)/jaxcollapse pac --plot results/pac.png

test: $(VENV)/.with-test
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python benchmarks/run.py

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
