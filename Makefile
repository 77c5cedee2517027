# Each target creates the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
ORACLE_VENV ?= .venv-oracle
ALL_VENV ?= .venv-all
VISION_VENV ?= .venv-torchvision
LOWEST_VENV ?= .venv-lowest
# For a smaller download, add the index of PyTorch's CPU builds to pip's configuration.
TORCH ?= torch==2.13.0
TORCHVISION ?= torch==2.14.1 torchvision==0.29.1
# PARALLEL= runs the tests in one process.
PARALLEL ?= -n 3 --dist worksteal
# Scales the number of random graphs that tests try. .ci/run tries more.
export STREAMDS_TEST_EXAMPLES ?= 0.3
BIN := $(VENV)/bin
PHOTOS := $(if $(FOLDER),--photos "$(FOLDER)")

# Tests start many worker processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-integration test-mindspore test-oracle test-lowest lint
.PHONY: test-torchvision docs api dist bench bench-pretrain bench-profiler bench-serving soak

demo: $(VENV)/.installed
	$(BIN)/streamds demo $(if $(FOLDER),"$(FOLDER)")

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -q $(PARALLEL)

test-all: test test-integration test-mindspore

test-integration: $(ALL_VENV)/.installed-all
	$(ALL_VENV)/bin/python -m pytest -q $(subst worksteal,loadfile,$(PARALLEL)) -p tests.no_skips tests/integration \
		--ignore-glob="*/test_mindspore*" --ignore-glob="*torchvision.py"

# Not in test-all: PyPI's torchvision needs PyPI's torch, which is several GB with its CUDA libraries.
test-torchvision: $(VISION_VENV)/.installed-torchvision
	$(VISION_VENV)/bin/python -m pytest -q -p tests.no_skips tests/integration/*torchvision.py

test-mindspore: $(ORACLE_VENV)/.installed-oracle
	$(ORACLE_VENV)/bin/python -m pytest -q -W default -p tests.no_skips \
		tests/integration/test_mindspore*.py tests/oracle/test_sink.py

test-oracle: $(ORACLE_VENV)/.installed-projects
	STREAMDS_TEST_PROJECTS=$(ORACLE_VENV)/projects \
		$(ORACLE_VENV)/bin/python -m pytest -q -W default tests/oracle

test-lowest: $(LOWEST_VENV)/.installed-lowest
	$(LOWEST_VENV)/bin/python -m pytest -q $(PARALLEL)

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python -m tools.reference

api: $(VENV)/.installed
	$(BIN)/python -m tools.api_listing

dist: $(VENV)/.installed-dist
	$(BIN)/python -m build

bench: $(VENV)/.installed-audio
	$(BIN)/python benchmarks/run.py $(PHOTOS)
	$(BIN)/python benchmarks/overheads.py $(PHOTOS)
	$(BIN)/python benchmarks/everyday.py
	$(BIN)/python benchmarks/dropin.py $(PHOTOS)
	$(BIN)/python benchmarks/files.py
	$(BIN)/python benchmarks/calls.py

bench-pretrain: $(ALL_VENV)/.installed-all
	$(ALL_VENV)/bin/python benchmarks/pretrain.py
	$(ALL_VENV)/bin/python benchmarks/pretrain.py --resume

bench-serving: $(ALL_VENV)/.installed-all
	$(ALL_VENV)/bin/python benchmarks/serving.py

bench-profiler: $(VENV)/.installed
	$(BIN)/python benchmarks/bottlenecks.py
	$(BIN)/python benchmarks/profiling.py $(PHOTOS)

soak: $(VENV)/.installed-test
	$(BIN)/python benchmarks/soak.py
	$(BIN)/python benchmarks/cache_kills.py
	$(BIN)/python benchmarks/write_kills.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-dist: $(VENV)/.installed
	$(BIN)/python -m pip install -q build
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

# In steps, and with the boto3 that suits s3fs, or pip searches old releases for many minutes.
$(ALL_VENV)/.installed-all: pyproject.toml Makefile
	$(PYTHON) -m venv $(ALL_VENV)
	$(ALL_VENV)/bin/python -m pip install -q $(TORCH)
	$(ALL_VENV)/bin/python -m pip install -q -e ".[test,gcs,hf,jax,notebooks,ray,s3,text]" build jedi mypy
	version=$$($(ALL_VENV)/bin/python -c "import botocore; print(botocore.__version__)") && \
		$(ALL_VENV)/bin/python -m pip install -q "moto[server]" boto3==$$version botocore==$$version
	$(ALL_VENV)/bin/python -m pip install -q transformers datasets accelerate lightning
	$(ALL_VENV)/bin/python -m pip install -q duckdb pandas polars webdataset
	touch $@

$(VISION_VENV)/.installed-torchvision: pyproject.toml Makefile
	$(PYTHON) -m venv $(VISION_VENV)
	$(VISION_VENV)/bin/python -m pip install -q $(TORCHVISION)
	$(VISION_VENV)/bin/python -m pip install -q -e ".[test]"
	touch $@

$(ORACLE_VENV)/.installed-oracle: pyproject.toml
	$(PYTHON) -m venv $(ORACLE_VENV)
	$(ORACLE_VENV)/bin/python -m pip install -q -e ".[test]" mindspore==2.10.0 \
		"numpy==1.26.*" "opencv-python-headless<4.12" "pyarrow<21" "pytest>=9"
	touch $@

# In a folder of their own, so that what they need changes nothing for the other tests.
$(ORACLE_VENV)/.installed-projects: $(ORACLE_VENV)/.installed-oracle $(wildcard tests/oracle/projects/*.txt)
	rm -rf $(ORACLE_VENV)/projects
	$(ORACLE_VENV)/bin/python -m pip install -q --target $(ORACLE_VENV)/projects \
		-r tests/oracle/projects/imports.txt
	$(ORACLE_VENV)/bin/python -m pip install -q --target $(ORACLE_VENV)/projects \
		--no-deps -r tests/oracle/projects/requirements.txt
	touch $@

$(LOWEST_VENV)/.installed-lowest: pyproject.toml tools/lowest.py
	$(PYTHON) -m venv $(LOWEST_VENV)
	$(PYTHON) tools/lowest.py > $(LOWEST_VENV)/lowest.txt
	$(LOWEST_VENV)/bin/python -m pip install -q -c $(LOWEST_VENV)/lowest.txt -e ".[test]"
	touch $@
