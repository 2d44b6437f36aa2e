PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU_VENV ?= .venv-gpu-check
SELECT ?= not slow

.PHONY: run test test-all lint bench gpu-check gpu-report notebooks

run: $(VENV)/.runs ## Check each result of the paper, and write results/report/index.html.
	$(BIN)/jaxcollapse reproduce --out results/report

test: $(VENV)/.with-test ## All but the tests that are marked as slow.
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile -m "$(SELECT)"

test-all:
	$(MAKE) test SELECT=

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-bench
	$(BIN)/python benchmarks/run.py $(SUITES)

gpu-check: ## Compile every kernel for an H100, without one. CUDA's compiler gets its own environment.
	$(MAKE) VENV=$(GPU_VENV) $(GPU_VENV)/.with-gpu-check
	$(GPU_VENV)/bin/python benchmarks/gpu_check.py

gpu-report: $(VENV)/.with-bench-cuda ## Check and time an NVIDIA GPU, and write results/gpu-report.*
	$(BIN)/python benchmarks/gpu_report.py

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
