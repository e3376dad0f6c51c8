PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test bench

demo: .venv/product.ok
	@$(BIN)/streamppm demo

test: .venv/dev.ok
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

bench: .venv/bench.ok
	$(BIN)/python -m benchmarks.scan $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product.ok: pyproject.toml | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/%.ok: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@
