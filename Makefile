PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := $(VENV)/.installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
	-c constraints.txt
# PyPI's torch for Linux brings gigabytes of CUDA. Set this to nothing to have that build.
TORCH_INDEX ?= $(if $(shell command -v nvidia-smi),,https://download.pytorch.org/whl/cpu)
# Set this to install with uv, which is quicker, but does not read pip's configuration.
WITH_UV ?=
# Two processes already fill a small machine, where further threads would only spin.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest \
	-n 2 --dist loadfile --no-loadscope-reorder
PACKAGES := cli clients demos engine realtime

.PHONY: setup demo serve check test test-large pytest lint bench

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	$(PIP_INSTALL) --no-deps --retries 0 --timeout 10 --index-url $(TORCH_INDEX) torch \
		|| echo "No CPU build of torch came from $(TORCH_INDEX), so the usual index is used."
endif
ifeq ($(WITH_UV),)
	$(PIP_INSTALL) -e ".[dev]"
else
	$(PIP_INSTALL) --no-deps torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt -e ".[dev]"
endif
	touch $@

demo: $(READY)
	$(BIN)/python demos/first_call.py

serve: $(READY)
	$(BIN)/antiphon serve $(ARGS)

# Offline, so that a test which needs a model fails here unless it is marked as slow.
check: lint
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=$(VENV)/no-models XDG_CACHE_HOME=$(abspath $(VENV))/no-models \
		$(PYTEST) -m "not slow and not large" $(ARGS)

test: lint pytest

pytest: $(READY)
	$(PYTEST) -m "not large" $(ARGS)

# These download gigabytes of real weights. `make test` covers the same code with tiny models.
test-large: $(READY)
	$(BIN)/pytest -m large $(ARGS)

# mypy and import-linter need to see the folders under the name they install as.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p .mypy_path/antiphon && cd .mypy_path/antiphon && \
		for package in $(PACKAGES); do ln -sfn ../../$$package $$package; done
	MYPYPATH=.mypy_path $(BIN)/mypy $(PACKAGES:%=-p antiphon.%)
	PYTHONPATH=.mypy_path $(BIN)/lint-imports --no-cache

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)
