PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
PACKAGES := cli clients demos engine realtime

.PHONY: lint

# mypy and import-linter need to see the folders under the name they install as.
lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p .mypy_path/antiphon && cd .mypy_path/antiphon && \
		for package in $(PACKAGES); do ln -sfn ../../$$package $$package; done
	MYPYPATH=.mypy_path $(BIN)/mypy $(PACKAGES:%=-p antiphon.%)
	PYTHONPATH=.mypy_path $(BIN)/lint-imports --no-cache
