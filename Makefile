PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/.video
	$(BIN)/crossview demo

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.video: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[video]"
	touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[all,dev]"
	touch $@
