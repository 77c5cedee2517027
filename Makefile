# Each target creates the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
TORCH_PYTHON ?= .venv-torch/bin/python
ORACLE_VENV ?= .venv-oracle
ALL_VENV ?= .venv-all
# For a smaller download, add the index of PyTorch's CPU builds to pip's configuration.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

.PHONY: demo test test-all test-integration test-mindspore test-oracle lint bench bench-profiler

demo: $(VENV)/.installed
	$(BIN)/streamds demo $(if $(FOLDER),"$(FOLDER)")

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q

test-all: test test-integration test-mindspore

test-integration: $(ALL_VENV)/.installed-all
	$(ALL_VENV)/bin/python -m pytest -q -p tests.no_skips tests/integration \
		--ignore-glob="*/test_mindspore*"

test-mindspore: $(ORACLE_VENV)/.installed-oracle
	$(ORACLE_VENV)/bin/python -m pytest -q -W default -p tests.no_skips \
		tests/integration/test_mindspore*.py tests/oracle/test_sink.py

# MindSpore needs older NumPy and OpenCV, so this also tests our lower bounds on them.
test-oracle: $(ORACLE_VENV)/.installed-oracle
	$(ORACLE_VENV)/bin/python -m pytest -q -W default tests/oracle

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed $(TORCH_PYTHON)
	$(BIN)/python benchmarks/run.py --torch-python $(TORCH_PYTHON) $(if $(FOLDER),--photos "$(FOLDER)")

bench-profiler: $(VENV)/.installed
	$(BIN)/python benchmarks/bottlenecks.py
	$(BIN)/python benchmarks/profiling.py $(if $(FOLDER),--photos "$(FOLDER)")

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

# In steps, and with the boto3 that suits s3fs, or pip searches old releases for many minutes.
$(ALL_VENV)/.installed-all: pyproject.toml
	$(PYTHON) -m venv $(ALL_VENV)
	$(ALL_VENV)/bin/python -m pip install -q $(TORCH)
	$(ALL_VENV)/bin/python -m pip install -q -e ".[test,gcs,jax,ray,s3]"
	version=$$($(ALL_VENV)/bin/python -c "import botocore; print(botocore.__version__)") && \
		$(ALL_VENV)/bin/python -m pip install -q "moto[server]" boto3==$$version botocore==$$version
	touch $@

$(ORACLE_VENV)/.installed-oracle: pyproject.toml
	$(PYTHON) -m venv $(ORACLE_VENV)
	$(ORACLE_VENV)/bin/python -m pip install -q -e ".[test]" mindspore==2.10.0 \
		"numpy==1.26.*" "opencv-python-headless<4.12" "pyarrow<21"
	touch $@

.venv-torch/bin/python:
	$(PYTHON) -m venv .venv-torch
	$@ -m pip install -q torch torchvision || { rm -r .venv-torch; exit 1; }
