PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo lab docs test test-browser check export setup

# The whole loop on generated videos.
demo: $(READY)
	$(BIN)/ssal demo --out runs/demo

# A copy of the tour in JupyterLab, so that its outputs stay out of git.
lab: $(READY)
	mkdir -p runs
	test -e runs/tour.ipynb || cp nbs/tutorials/tour.ipynb runs/
	$(BIN)/jupyter lab --allow-root runs/tour.ipynb

# The site, in _docs. Needs Quarto.
docs: $(READY)
	$(BIN)/python tools/docs.py

# tests/, then every notebook. Set SSAL_TEST_DATA to include the tests on real videos.
test test-browser: export SSAL_CACHE := $(CURDIR)/.venv/test-cache
test: $(READY)
	rm -rf "$$SSAL_CACHE"
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2

# JupyterLab and the site from `make docs`, in Chromium. Threads that spin would crawl beside a busy browser.
test-browser: $(READY)
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest tests/browser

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
	$(BIN)/pip install --quiet --editable '.[explore,weak,dev]'
	$(BIN)/pip install --quiet --no-deps vos-benchmark  # checks J and F; it would install a second OpenCV
	touch $@
