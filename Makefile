PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEMO_INSTALLED := .venv/.demo-installed
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

# Compiling every installed module takes minutes, so Python compiles those that it imports, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install

demo: $(DEMO_INSTALLED)
	$(BIN)/stagewise run

test: $(INSTALLED)
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/check_style.py src
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[dev]"
	touch $@ $(DEMO_INSTALLED)

# The demo needs no extra and no test tool.
$(DEMO_INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@
