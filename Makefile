PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test check export setup

# The whole loop on generated videos.
demo: $(READY)
	$(BIN)/ssal demo --out runs/demo

# Every notebook, then tests/. Set SSAL_TEST_DATA to include the tests on real videos.
test: export SSAL_CACHE := $(CURDIR)/.venv/test-cache
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2
	$(BIN)/pytest

# Lint, types, and that the package and the README match the notebooks.
check: $(READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python tools/export.py --check

# After editing a notebook.
export: $(READY)
	$(BIN)/ruff format .
	$(BIN)/python tools/export.py

setup: $(READY)

$(READY): settings.ini setup.py pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
