# Each target creates the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
TORCH_PYTHON ?= .venv-torch/bin/python
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/streamds demo $(if $(FOLDER),"$(FOLDER)")

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed $(TORCH_PYTHON)
	$(BIN)/python benchmarks/run.py --torch-python $(TORCH_PYTHON) $(if $(FOLDER),--photos "$(FOLDER)")

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

.venv-torch/bin/python:
	$(PYTHON) -m venv .venv-torch
	$@ -m pip install -q torch torchvision || { rm -r .venv-torch; exit 1; }
