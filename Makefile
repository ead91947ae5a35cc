PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/.base
	mkdir -p demo
	$(BIN)/farcast forecast examples/load.csv --horizon "1 week" --known temperature -o demo/forecast.csv --plot demo/forecast.png

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[dev]"
	touch $@
