# Each target first sets up .venv, with the GPU extra where there is a GPU.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

# The newest CUDA that the driver supports; empty where there is no GPU.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA( UMD)? Version: *([0-9]+).*/\2/p')
DEVICE_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13),nvrtc)
INSTALLED := .venv/installed-$(DEVICE_EXTRA)

.PHONY: run test lint

run: $(INSTALLED)
	$(BIN)/dsparse spmv $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[test,lint,$(DEVICE_EXTRA)]"
	touch $@
